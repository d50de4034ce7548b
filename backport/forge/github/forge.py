"""GitHub as a forge: the client's PRs and comments, and with them statuses, drafts, auto-merge, labels and reviews."""

from collections.abc import Iterator, Sequence

from backport.forge.github import check_runs, pr_search_query, pr_state_query
from backport.forge.github.client import Client
from backport.forge.model import STATUS_NAME, ApiError, CommitStatus, Pull, Triage

_DESCRIPTIONS = (
    "query Descriptions($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { FIELDS } }"
)
_MOST_WITHOUT_TOKEN = 20  # GitHub allows 60 such requests in an hour.


class GitHubForge(Client):
    # These take the client as their first argument, so they serve as methods.
    read_state = pr_state_query.read_remote_state
    read_checks = check_runs.read_checks
    merged_pulls = pr_search_query.merged_pulls
    recent_pulls = pr_search_query.recent_pulls

    def descriptions(self, numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yields the body of each of these PRs that can be seen. Only with a token does one request read many."""
        if self._token is None:
            yield from ((pull.number, pull.body) for pull in map(self.pull, numbers[:_MOST_WITHOUT_TOKEN]) if pull)
            return
        for start in range(0, len(numbers), 100):
            some = numbers[start : start + 100]
            fields = " ".join(f"pr{number}: pullRequest(number: {number}) {{ body }}" for number in some)
            found = self.query("read the PRs' descriptions", _DESCRIPTIONS.replace("FIELDS", fields), {}).data
            yield from ((number, pull["body"] or "") for number in some if (pull := found.get(f"pr{number}")))

    def set_status(self, commit: str, status: CommitStatus) -> None:
        fields = {"state": status.state, "description": status.description, "target_url": status.url}
        purpose = f"set the status of {commit[:8]} to {status.state}"
        self.send(purpose, "POST", f"statuses/{commit}", fields | {"context": STATUS_NAME}, "statuses=write")

    def set_draft(self, pull: Pull, draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        self.mutate(f"mark #{pull.number} as {'a draft' if draft else 'ready'}", mutation, pull)

    def enable_auto_merge(self, pull: Pull, method: str, head: str) -> None:
        fields = {"mergeMethod": method.upper(), "expectedHeadOid": head}
        self.mutate("switch auto-merge on", "enablePullRequestAutoMerge", pull, **fields)

    def disable_auto_merge(self, pull: Pull) -> None:
        self.mutate("switch auto-merge off", "disablePullRequestAutoMerge", pull)

    def add_triage(self, pull: Pull, present: Triage, missing: Triage) -> Triage:
        """Adds a milestone, labels and assignees. Returns what the PR then has, since GitHub may drop some silently."""
        changes: dict[str, object] = {"milestone": missing.milestone} if missing.milestone else {}
        changes |= {"labels": present.labels + missing.labels} if missing.labels else {}
        changes |= {"assignees": present.assignees + missing.assignees} if missing.assignees else {}
        if not changes:
            return present
        purpose = f"set the {' and '.join(changes)} of #{pull.number}"
        issue = self.send(purpose, "PATCH", f"issues/{pull.number}", changes)
        labels = tuple(label["name"] for label in issue["labels"])
        assignees = tuple(user["login"] for user in issue.get("assignees") or ())
        return Triage(labels, assignees, issue["milestone"]["number"] if issue["milestone"] else None)

    def request_reviews(self, pull: Pull, reviewers: Sequence[str]) -> list[str]:
        """Asks users and teams for a review, and returns those who cannot be asked."""
        users = [name for name in reviewers if "/" not in name]
        teams = [name.partition("/")[2] for name in reviewers if "/" in name]
        try:
            path = f"pulls/{pull.number}/requested_reviewers"
            self.send(f"ask for reviews of #{pull.number}", "POST", path, {"reviewers": users, "team_reviewers": teams})
        except ApiError as error:
            if error.status != 422:
                raise
            if len(reviewers) == 1:
                return list(reviewers)
            # One such name makes GitHub refuse the whole list.
            return [name for name in reviewers if self.request_reviews(pull, [name])]
        return []
