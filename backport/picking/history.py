"""What the source branch's own commits say about a PR."""

from backport.picking.refs import pr_number
from backport.repository import Commit, Repository


class History:
    def __init__(self, repository: Repository, tip: str, base: str) -> None:
        self._repository = repository
        self._tip = tip
        self._recent = ("--first-parent", tip, f"^{base}")
        self._logs: dict[tuple[str, ...], list[Commit]] = {}

    def marked(self, number: int) -> list[Commit]:
        """The commits whose subjects name the PR, newest first. The short and likely stretch is read first."""
        for scope in (self._recent, ("--fixed-strings", "--grep=#", self._tip)):
            named = (commit for commit in self._log(scope) if f"#{number}" in commit.message)
            if found := [commit for commit in named if pr_number(commit) == number]:
                return found
        return []

    def possible_other_part(self, first: Commit, last: Commit) -> Commit | None:
        """A rebase merge commits all of a PR at once, after it was written, and leaves no other sign."""
        parents = [self._repository.commit(parent) for parent in first.parents[:1]]
        later = self._log(self._recent)
        if last not in later:
            later = self._log(("--ancestry-path", self._tip, f"^{last.id}"))
        children = [commit for commit in later if commit.parents == (last.id,)]
        for neighbours, own in ((parents, first), (children, last)):
            for commit in neighbours:
                rebased = not commit.committed.endswith(f" {commit.authored}")
                if rebased and commit.committed == own.committed and not pr_number(commit):
                    return commit
        return None

    def _log(self, scope: tuple[str, ...]) -> list[Commit]:
        if scope not in self._logs:
            self._logs[scope] = self._repository.log(*scope)
        return self._logs[scope]
