"""Finds the commit by which a change landed: its own, or the merge of its PR."""

from threading import Lock

from backport.git.pr_refs import is_pr_merge, pr_number
from backport.git.repository import Commit, Repository


class Landings:
    """For the commits that `tip` has and `other` lacks."""

    def __init__(self, repository: Repository, tip: str, other: str) -> None:
        self.tip = tip
        self.scope = (tip, f"^{other}")
        self._repository = repository
        self._merges: dict[str, Commit | None] | None = None
        self._reading = Lock()

    def of(self, commit_id: str) -> Commit:
        commit = self._repository.commit(commit_id)
        if pr_number(commit):
            return commit
        with self._reading:
            if self._merges is None:
                self._merges = _pr_merges(self._repository.log("--topo-order", *self.scope))
        return self._merges.get(commit.id) or commit


def _pr_merges(newest_first: list[Commit]) -> dict[str, Commit | None]:
    """The innermost PR merge that brought each commit. What a first parent has, the merge did not bring."""
    unseen = {commit.id: commit for commit in newest_first}
    merges: dict[str, Commit | None] = {}
    waiting: list[tuple[str, Commit | None]] = [(commit.id, None) for commit in newest_first[:1]]
    while waiting:
        commit_id, merge = waiting.pop()
        if commit := unseen.pop(commit_id, None):
            merges[commit_id] = merge
            waiting += [(parent, commit if is_pr_merge(commit) else merge) for parent in commit.parents[1:]]
            waiting += [(parent, merge) for parent in commit.parents[:1]]
    return merges
