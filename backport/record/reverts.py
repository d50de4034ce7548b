"""Which commits of a backport branch are reverted by later ones."""

import re
from collections.abc import Collection, Sequence

from backport.git.diff_summary import edits_of_commits, net_lines
from backport.git.repository import Commit, Repository

_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")


def reverted(repository: Repository, commits: Sequence[Commit], picks: Collection[str | None]) -> dict[str, str]:
    """Each reverted commit, with its revert. `commits` are oldest first."""
    undone: dict[str, str] = {}
    for position, commit in reversed(list(enumerate(commits))):
        # A revert that is itself reverted does nothing.
        for name in _REVERTS.findall(commit.message) if commit.id not in undone else ():
            earlier = commits[:position][::-1]
            target = next((each for each in earlier if each.id.startswith(name)), None)
            if target is None and commit.id not in picks:
                target = _rewritten_target(repository, commit, earlier)
            if target:
                undone[target.id] = commit.id
    return undone


def _rewritten_target(repository: Repository, revert: Commit, earlier: Sequence[Commit]) -> Commit | None:
    """A rebase changes the id that a revert names, but neither its lines nor its subject."""
    edits = edits_of_commits(repository.git, (commit.id for commit in (revert, *earlier)))
    opposite = {line: -number for line, number in net_lines([edits[revert.id]]).items()}
    by_lines = (commit for commit in earlier if opposite and net_lines([edits[commit.id]]) == opposite)
    subjects = (revert.subject, revert.subject.replace('Reapply "', 'Revert "Revert "', 1) + '"')
    by_subject = (commit for commit in earlier if f'Revert "{commit.subject}"' in subjects)
    return next(by_lines, None) or next(by_subject, None)
