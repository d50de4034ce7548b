"""Gives a PR its labels, milestone, assignees and reviewers. What a person took off is not put back."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from backport.forge.github.errors import ApiError
from backport.forge.github.pr_state_query import PrState, Triage
from backport.forge.settings import GitHubSettings

if TYPE_CHECKING:
    from backport.forge.github.client import Client, Pull

_MOST_ASSIGNEES = 10


def missing_triage(
    settings: GitHubSettings, sources: Sequence[Triage], owners: Sequence[str], history: PrState, author: str
) -> Triage:
    def copied(what: str) -> list[str]:
        return [name for source in sources for name in getattr(source, what)] if what in settings.copy else []

    if not history.complete:
        return Triage()
    has, removed = history.triage, history.removed
    # A label that asks for a backport would ask for another once this PR is merged.
    labels = [*settings.labels, *(label for label in copied("labels") if not settings.targets([label]))]
    milestones = {source.milestone for source in sources if source.milestone}
    takes_milestone = "milestone" in settings.copy and not has.milestone and not history.milestone_removed
    return Triage(
        _without(labels, *has.labels, *removed.labels),
        _without(copied("assignees"), *has.assignees, *removed.assignees)[: _MOST_ASSIGNEES - len(has.assignees)],
        milestones.pop() if takes_milestone and len(milestones) == 1 else None,
        _without([*copied("reviewers"), *owners], *has.reviewers, author),
    )


def add_to_issue(client: "Client", pull: "Pull", has: Triage, missing: Triage) -> list[str]:
    """Returns what GitHub dropped, which it does without an error."""
    changes: dict[str, object] = {"milestone": missing.milestone} if missing.milestone else {}
    changes |= {"labels": has.labels + missing.labels} if missing.labels else {}
    changes |= {"assignees": has.assignees + missing.assignees} if missing.assignees else {}
    if not changes:
        return []
    purpose = f"set the {' and '.join(changes)} of #{pull.number}"
    issue = client.send(purpose, "PATCH", f"issues/{pull.number}", changes)
    return [
        *_without(missing.labels, *(each["name"] for each in issue["labels"])),
        *_without(missing.assignees, *(each["login"] for each in issue.get("assignees") or ())),
        *(["the milestone"] if missing.milestone and not issue["milestone"] else []),
    ]


def request_reviews(client: "Client", pull: "Pull", reviewers: Sequence[str]) -> list[str]:
    """Returns those who cannot be asked. One of them makes GitHub refuse the whole list."""
    users = [name for name in reviewers if "/" not in name]
    teams = [name.partition("/")[2] for name in reviewers if "/" in name]
    try:
        path = f"pulls/{pull.number}/requested_reviewers"
        client.send(f"ask for reviews of #{pull.number}", "POST", path, {"reviewers": users, "team_reviewers": teams})
    except ApiError as error:
        if error.status != 422:
            raise
        if len(reviewers) == 1:
            return list(reviewers)
        return [name for each in reviewers for name in request_reviews(client, pull, [each])]
    return []


def _without(names: Iterable[str], *others: str) -> tuple[str, ...]:
    """GitHub ignores case in labels and logins."""
    taken = {name.casefold() for name in others}
    return tuple({name.casefold(): name for name in names if name.casefold() not in taken}.values())
