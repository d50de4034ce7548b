"""Reads a release's own commits, in the order in which they landed, and what they say was picked."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from backport.analysis.followups.divergence import Divergence
from backport.analysis.followups.mainline import merged_changes
from backport.git import trailers
from backport.git.branches import Tip
from backport.git.repository import Commit
from backport.record.reader import find_reverts
from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.model.backport import Step

_FINAL_VERSION = re.compile(r"[0-9]\.[0-9]+$")


class ReleaseHistory:
    """`landings` is the release's first-parent history since it left the source branch, oldest first."""

    def __init__(self, branches: Divergence, target: Tip) -> None:
        self.branches, self.repository, self.target = branches, branches.repository, target
        self.landings = merged_changes(self.repository, target.commit, filter(None, [branches.fork]))
        self.positions = {commit.id: index for index, landing in enumerate(self.landings) for commit in landing.commits}

    def base_of(self, position: int) -> str:
        """Returns the release's tip before that landing. After the last one, it is the tip."""
        if position == len(self.landings):
            return self.target.commit
        commit = self.landings[position].commit
        return commit.parents[0] if commit.parents else commit.id

    @cached_property
    def reverts(self) -> dict[str, str]:
        """Maps each commit that the release has reverted to its revert."""
        own = self.branches.release.own[::-1]
        return find_reverts(self.repository, own, {commit.id for commit in own})

    def start(self, since: str | None) -> tuple[int, str | None]:
        """Returns the position of the first landing after `since`, or else after the last version, and that name."""
        after = {self.base_of(0): 0} | {commit: position + 1 for commit, position in self.positions.items()}
        columns = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
        listed = map(str.split, self.repository.git.text("for-each-ref", columns, "refs/tags").splitlines())
        tags = {name: after[ids[-1]] for name, *ids in listed if ids[-1] in after}
        if since is None:
            earlier = ((position, name) for name, position in tags.items() if position < len(self.landings))
            return max((tag for tag in earlier if _FINAL_VERSION.search(tag[1])), default=(0, None))
        position = after.get(self.repository.git.commit_id(since) or "")
        if position is None:
            hint = f"{did_you_mean(since, tags)}--since takes a tag or a commit of the release itself."
            raise RefusedError(f"'{since}' is not on {self.target.shown} since that was cut.", hint=hint)
        return position, since


def picks_in(commit: Commit) -> Iterator[Step]:
    """Yields the picks in a commit's trailers. A damaged record on a merged commit is beyond repair, and is skipped."""
    with suppress(ValueError, RefusedError):
        record = trailers.parse(commit.message)
        yield from (step for step in (record.steps if record else ()) if step.outcome == "picked" and not step.commit)
