"""Finds a PR's commits, and a commit's PR, in the source branch's own history."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from backport.git.history import first_parents
from backport.git.pr_refs import is_pr_merge, pr_number
from backport.git.repository import Commit, Repository

_NUMBER = re.compile(r"#([0-9]{1,18})")
_MOST_MESSAGES = 10_000  # More may not fit in memory.
_Row = tuple[str, tuple[str, ...], str]  # a commit's id, parents and subject


class _Outline:
    """An index of a stretch of history, which keeps no messages."""

    def __init__(self, rows: Iterable[_Row]) -> None:
        self.parents: dict[str, tuple[str, ...]] = {}
        self.children: dict[tuple[str, ...], list[str]] = {}  # by all of their parents
        self.naming: dict[int, list[str]] = {}
        for commit, parents, subject in rows:
            self.parents[commit] = parents
            self.children.setdefault(parents, []).append(commit)
            for number in set(map(int, _NUMBER.findall(subject))):
                self.naming.setdefault(number, []).append(commit)


class PrIndex:
    def __init__(self, repository: Repository, tip: str, base: str) -> None:
        self._repository = repository
        self._tip = tip
        self._base = base

    def read_ahead(self, numbers: Iterable[int]) -> None:
        """Reads the PRs' commits and their neighbours with one call to git, which spares a call for each."""
        recent = self._recent
        named = [commit for number in numbers for commit in recent.naming.get(number, ())]
        wanted = set(named)
        for commit in named:
            wanted.update(recent.parents[commit], recent.children.get((commit,), ()))
        if unread := wanted - self._repository.seen.keys():
            self._repository.log("--no-walk", *unread)

    def marked(self, number: int) -> list[Commit]:
        """Returns the commits whose subjects name the PR, newest first. The short and likely stretch is read first."""
        return self._marked_in(self._recent, number) or self._marked_in(self._whole, number)

    def possible_other_part(self, first: Commit, last: Commit) -> Commit | None:
        """Returns a neighbour of the commits from `first` to `last` that names no PR and may belong to theirs."""
        # A rebase merge commits all of a PR at once, after it was written, and leaves no other sign.
        outline = self._recent if last.id in self._recent.parents else self._whole
        for neighbours, own in ((first.parents[:1], first), (outline.children.get((last.id,), ()), last)):
            for commit in map(self._repository.commit, neighbours):
                rebased = not commit.committed.endswith(f" {commit.authored}")
                if rebased and commit.committed == own.committed and not pr_number(commit):
                    return commit
        return None

    def _marked_in(self, outline: _Outline, number: int) -> list[Commit]:
        named = map(self._repository.commit, outline.naming.get(number, ()))
        return [commit for commit in named if pr_number(commit) == number]

    @cached_property
    def _recent(self) -> _Outline:
        # The search for reverts and fixes needs these commits with their messages, so one call serves both.
        commits = first_parents(self._repository, self._tip, self._base, _MOST_MESSAGES)
        rows = [(commit.id, commit.parents, commit.subject) for commit in commits]
        if len(commits) == _MOST_MESSAGES:
            rows += self._rows("--first-parent", "--skip=1", commits[-1].id, f"^{self._base}")
        return _Outline(rows)

    @cached_property
    def _whole(self) -> _Outline:
        return _Outline(self._rows(self._tip))

    def _rows(self, *scope: str) -> Iterator[_Row]:
        for entry in self._repository.git.fields("log", "-z", "--no-notes", "--format=%H:%P:%s", *scope, "--"):
            commit, parents, subject = entry.split(":", 2)
            yield commit, tuple(parents.split()), subject


class MergeIndex:
    """Finds the commit that names the PR of each commit that `tip` has and `other` lacks."""

    def __init__(self, repository: Repository, tip: str, other: str) -> None:
        self.scope = (tip, f"^{other}")
        self._repository = repository

    def pr_commit_of(self, commit_id: str) -> Commit:
        commit = self._repository.commit(commit_id)
        if pr_number(commit):
            return commit
        merges = self._repository.start_once(("merges", self.scope), lambda: _pr_merges(self._repository, self.scope))
        return merges.result().get(commit.id) or commit


def _pr_merges(repository: Repository, scope: tuple[str, str]) -> dict[str, Commit | None]:
    """Returns the innermost PR merge that brought each commit. A merge did not bring what its first parent has."""
    newest_first = repository.log("--topo-order", *scope)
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
