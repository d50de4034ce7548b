"""GitHub as a forge: what it does otherwise than Gitea."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from backport.forge.github import check_runs, pr_search_query, pr_state_query, release_query
from backport.forge.github.branch_prs_query import read_branch_pulls
from backport.forge.github.client import Client
from backport.forge.model import ApiError, NoDraftsError, Pull, RepoAddress, Triage
from backport.forge.rest.forge import triage_of
from backport.git.repository import Commit, Repository

_DESCRIPTIONS = (
    "query Descriptions($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { FIELDS } }"
)
_MOST_WITHOUT_TOKEN = 20  # GitHub allows 60 such requests in an hour.


class GitHubForge(Client):
    # These take the client as their first argument, so they serve as methods.
    read_state = pr_state_query.read_remote_state
    read_checks = check_runs.read_checks
    closed_pulls = pr_search_query.closed_pulls
    recent_pulls = pr_search_query.recent_pulls
    release_pulls = release_query.release_pulls
    labelled_pulls = release_query.labelled_pulls

    def __init__(self, address: RepoAddress) -> None:
        super().__init__(address)
        self._open_into: dict[str, list[Pull]] = {}

    def pulls_from(self, slug: str, branch: str, onto: str | None) -> list[Pull]:
        found = read_branch_pulls(self, branch, onto)
        if onto:
            self._open_into[onto] = found.into_base
        return [pull for pull in found.from_branch if self.comes_from(pull, slug)]

    def open_pulls(self, base: str) -> list[Pull]:
        if base not in self._open_into:
            self._open_into[base] = read_branch_pulls(self, None, base).into_base
        return self._open_into[base]

    def landed_commits(self, pull: Pull, last: Commit, repository: Repository) -> list[Commit]:
        def belongs(commit: Commit) -> bool:
            listed = self.pages(f"look up commit {commit.id[:8]}", f"commits/{commit.id}/pulls")
            return any(each["number"] == pull.number for each in listed)

        line = repository.log("--first-parent", f"--max-count={max(pull.commits, 1)}", last.id)
        if len(line) == 1 or not belongs(line[1]):
            return [last]
        # A rebase drops the commits that have become empty, so there may be fewer than the PR had.
        if len(line) > 2 and not belongs(line[-1]):
            line = [*line[:2], *takewhile(belongs, line[2:-1])]
        return line[::-1]

    def descriptions(self, numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Only with a token does one request read many."""
        if self._token is None:
            yield from ((pull.number, pull.body) for pull in map(self.pull, numbers[:_MOST_WITHOUT_TOKEN]) if pull)
            return
        for start in range(0, len(numbers), 100):
            some = numbers[start : start + 100]
            fields = " ".join(f"pr{number}: pullRequest(number: {number}) {{ body }}" for number in some)
            found = self.query("read the PRs' descriptions", _DESCRIPTIONS.replace("FIELDS", fields), {}).data
            yield from ((number, pull["body"] or "") for number in some if (pull := found.get(f"pr{number}")))

    def create_pull(
        self, slug: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> tuple[Pull, bool]:
        fields = {"title": title, "body": body, "draft": draft}
        if not self.is_named(slug):
            fields["head_repo"] = slug  # A fork in the same organization has the same owner.
        try:
            return self._open_pull(slug, branch, base, fields)
        except ApiError as error:
            if draft and error.status == 422 and "draft" in error.reason.lower():
                raise NoDraftsError(str(error)) from error
            raise

    def set_draft(self, pull: Pull, draft: bool) -> None:
        mutation = "convertPullRequestToDraft" if draft else "markPullRequestReadyForReview"
        self.mutate(f"mark #{pull.number} as {'a draft' if draft else 'ready'}", mutation, pull)

    def enable_auto_merge(self, pull: Pull, method: str, head: str) -> None:
        fields = {"mergeMethod": method.upper(), "expectedHeadOid": head}
        self.mutate("switch auto-merge on", "enablePullRequestAutoMerge", pull, **fields)

    def disable_auto_merge(self, pull: Pull) -> None:
        self.mutate("switch auto-merge off", "disablePullRequestAutoMerge", pull)

    def add_triage(self, pull: Pull, present: Triage, missing: Triage) -> Triage:
        changes: dict[str, object] = {"milestone": missing.milestone} if missing.milestone else {}
        changes |= {"labels": present.labels + missing.labels} if missing.labels else {}
        changes |= {"assignees": present.assignees + missing.assignees} if missing.assignees else {}
        if not changes:
            return present
        purpose, path = f"set the {' and '.join(changes)} of #{pull.number}", f"issues/{pull.number}"
        try:
            return triage_of(self.send(purpose, "PATCH", path, changes), "number")
        except ApiError as error:
            if error.status != 422 or not missing.assignees:
                raise
        # One person who cannot be assigned makes GitHub refuse it all. This other request leaves such people out.
        self.add_triage(pull, present, missing._replace(assignees=()))
        return triage_of(self.send(purpose, "POST", f"{path}/assignees", {"assignees": missing.assignees}), "number")
