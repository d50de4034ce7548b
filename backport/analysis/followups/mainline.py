"""Reads a stretch of the source branch as the PRs and commits that were merged into it."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import own_words
from backport.analysis.already_applied.detector import MOST_COMMITS
from backport.analysis.followups.title_patterns import is_release_merge
from backport.git.history import commits_in_range
from backport.git.pr_refs import pr_number, title_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Cause

# A branch that merged or rebased others' commits lists each in its squash message, as `* Title (#12)` and its body.
_LISTED_COMMIT = re.compile(r"\n\* [^\n]*\(#[0-9]+\)(?=\r?\n|\Z).*?(?=\n\* |\Z)", re.DOTALL)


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
        """Its messages, without the other PRs' messages that they quote."""
        return "\n".join(_LISTED_COMMIT.sub("", own_words(commit)) for commit in self.commits)

    @property
    def plain_title(self) -> str:
        return self.title.removesuffix(f" ({self.cause.label})")


def merged_changes(repository: Repository, tip: str, without: Iterable[str] = ()) -> list[MergedChange]:
    """Returns the first-parent history of `tip`, oldest first, without the commits that `without` can reach."""
    unclaimed = {commit.id: commit for commit in commits_in_range(repository, tip, list(without), MOST_COMMITS)}
    first_parents, next_id = [], tip
    while commit := unclaimed.pop(next_id, None):
        first_parents.append(commit)
        next_id = commit.parents[0] if commit.parents else ""
    return [_with_parts(commit, unclaimed) for commit in reversed(first_parents)]


def _with_parts(commit: Commit, unclaimed: dict[str, Commit]) -> MergedChange:
    """Returns a commit with those that it merged, which it takes out of `unclaimed`."""
    reached, waiting = [], list(commit.parents[1:])
    while waiting:
        if part := unclaimed.pop(waiting.pop(), None):
            waiting += reversed(part.parents)
            reached.append(part)
    # A release that is merged back brings copies of other changes, which would seem to name them.
    is_release = reached and is_release_merge(commit.subject)
    parts = () if is_release else tuple(part for part in reached if len(part.parents) == 1)
    return MergedChange(commit, parts, pr_number(commit), title_of(commit))
