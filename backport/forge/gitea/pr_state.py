"""Reads the `RemoteState` of a PR on Gitea, and the statuses of its head."""

from collections.abc import Collection, Mapping
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import quote

from backport.forge.gitea.client import Client
from backport.forge.gitea.drafts import draft_prefix
from backport.forge.model import STATUS_NAME, ApiError, CommitStatus, PrState, RemoteState, SourcePrState, Triage
from backport.forge.rest.forge import names_in, triage_of
from backport_evidence.model.external_results import ExternalResult, ExternalResults, ImportedOutcome

# Any other state holds a merge back, as a failure does.
_OUTCOMES: dict[str, ImportedOutcome] = {"success": "passed", "pending": "pending", "skipped": "skipped"}
_MERGE_ON, _MERGE_OFF = "pull_scheduled_merge", "pull_cancel_scheduled_merge"
_PURPOSE = "read the PR's state"


def read_remote_state(
    client: Client, number: int | None, base: str, head: str, sources: Collection[int], *, checks: bool, teams: bool
) -> RemoteState:
    branch, statuses = read_branch(client, base), _statuses(client, head)
    ours = next((each for each in statuses or () if each["context"] == STATUS_NAME), None)
    source_states = {source: _source(client, source) for source in sources}
    return RemoteState(
        branch["commit"]["id"] if branch else None,
        CommitStatus.parse(ours["status"], ours["description"], ours["target_url"] or None) if ours else None,
        _pr_state(client, number) if number else PrState(),
        {source: state for source, state in source_states.items() if state},
        partial(_to_results, head, statuses),
    )


def read_branch(client: Client, name: str) -> Any:
    return client.get(f"read the branch {name}", f"branches/{quote(name)}")


def read_checks(client: Client, commit: str) -> ExternalResults | None:
    return _to_results(commit, _statuses(client, commit))


def _statuses(client: Client, commit: str) -> list[Any] | None:
    """Returns the latest status of each name, or None if the server lacks the commit."""
    try:
        return list(client.uncounted_pages(f"list the checks of {commit[:8]}", f"commits/{commit}/status", "statuses"))
    except ApiError as error:
        if error.status == 404:
            return None
        raise


def _to_results(commit: str, statuses: list[Any] | None) -> ExternalResults | None:
    if statuses is None:
        return None
    results = [
        ExternalResult(
            each["context"], _OUTCOMES.get(each["status"], "failed"), each["description"], each["target_url"]
        )
        for each in statuses
        if each["context"] != STATUS_NAME
    ]
    return ExternalResults("Gitea checks", "github", commit, tuple(sorted(results, key=attrgetter("id"))))


def _pr_state(client: Client, number: int) -> PrState:
    issue = client.send(_PURPOSE, "GET", f"issues/{number}")
    timeline = list(client.uncounted_pages(_PURPOSE, f"issues/{number}/timeline"))

    def events(*kinds: str) -> list[Any]:
        return [event for event in timeline if event["type"] in kinds]

    draft = bool(draft_prefix(issue["title"]))
    flips = sum(
        bool(draft_prefix(event["old_title"])) != bool(draft_prefix(event["new_title"]))
        for event in events("change_title")
    )
    opened_as_draft = draft != bool(flips % 2)
    merges = events(_MERGE_ON, _MERGE_OFF)
    owner, asked = client.address.slug.partition("/")[0], events("review_request")
    users = names_in([event["assignee"] for event in asked], "login")
    teams = tuple(f"{owner}/{team}" for team in names_in([event["assignee_team"] for event in asked], "name"))
    # A label's event has a body if the label was added.
    unlabelled = names_in([event["label"] for event in events("label") if not event["body"]], "name")
    unassigned = names_in([event["assignee"] for event in events("assignees") if event["removed_assignee"]], "login")
    return PrState(
        draft,
        flips + opened_as_draft,
        bool(merges) and merges[-1]["type"] == _MERGE_ON,
        len(merges),
        triage_of(issue, "id")._replace(reviewers=users + teams),
        Triage(unlabelled, unassigned),
        any(event["old_milestone"] for event in events("milestone")),
    )


def _source(client: Client, number: int) -> SourcePrState | None:
    issue = client.get(f"read #{number}", f"issues/{number}")
    if not (issue and issue["pull_request"]):
        return None
    reviews = client.pages(f"list the reviews of #{number}", f"pulls/{number}/reviews")
    reviewers = names_in([review["user"] for review in reviews if _counts(review)], "login")
    author = issue["user"]["login"] if issue["user"]["id"] > 0 else None  # The ids of bots and ghosts are negative.
    return SourcePrState(triage_of(issue, "id")._replace(reviewers=reviewers), not issue["comments"], author)


def _counts(review: Mapping[str, Any]) -> bool:
    """Whether it is a request for a review, or the verdict of someone with write access."""
    is_verdict = review["official"] and review["state"] in ("APPROVED", "REQUEST_CHANGES")
    return bool(is_verdict or review["state"] == "REQUEST_REVIEW")
