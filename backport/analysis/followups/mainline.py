"""A stretch of the source branch, as the PRs and commits that landed on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import own_words
from backport.analysis.already_applied.detector import MOST_COMMITS
from backport.analysis.followups.title_patterns import is_release_merge
from backport.git.pr_refs import pr_number, title_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Cause


class MergedChange(NamedTuple):
    """A commit of the branch itself. If it is a merge, `parts` are the commits that it brought, newest first."""

    commit: Commit
    parts: tuple[Commit, ...]
    pr: int | None
    title: str

    @property
    def cause(self) -> Cause:
        return Cause(self.commit.id, self.pr)

    @property
    def commits(self) -> tuple[Commit, ...]:
        return (self.commit, *self.parts)

    @property
    def words(self) -> str:
        return "\n".join(map(own_words, self.commits))


def merged_changes(repository: Repository, tip: str, without: Iterable[str] = ()) -> list[MergedChange]:
    """Oldest first. What `without` can reach is left out."""
    log = repository.log(f"--max-count={MOST_COMMITS}", tip, *(f"^{each}" for each in without))
    unclaimed = {commit.id: commit for commit in log}
    line, next_id = [], tip
    while commit := unclaimed.pop(next_id, None):
        line.append(commit)
        next_id = commit.parents[0] if commit.parents else ""
    return [_landing(commit, _claim(unclaimed, commit.parents[1:])) for commit in reversed(line)]


def _landing(commit: Commit, parts: tuple[Commit, ...]) -> MergedChange:
    # A release that is merged back brings copies of other landings, which would seem to name them.
    return MergedChange(commit, () if is_release_merge(commit.subject) else parts, pr_number(commit), title_of(commit))


def _claim(unclaimed: dict[str, Commit], tips: Sequence[str]) -> tuple[Commit, ...]:
    parts, waiting = [], list(tips)
    while waiting:
        if commit := unclaimed.pop(waiting.pop(), None):
            waiting += reversed(commit.parents)
            parts += [commit] if len(commit.parents) == 1 else []
    return tuple(parts)
