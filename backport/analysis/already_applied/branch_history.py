"""Reads the commits that a branch has made since it parted from the source branch, and their patches."""

from collections.abc import Collection, Sequence
from functools import cached_property

from backport.analysis.already_applied.backport_markers import MarkerIndex
from backport.git.diff import Patch, first_parent_spans, logged_patches, patches_of
from backport.git.repository import Commit, Repository


class BranchHistory:
    """A branch at `head`. `own` are its commits that the source branch lacks, newest first."""

    def __init__(self, repository: Repository, head: str, own: list[Commit]) -> None:
        self.repository, self.head, self.own = repository, head, own

    @cached_property
    def markers(self) -> MarkerIndex:
        return MarkerIndex(self.own)

    def patches(self, commits: Sequence[Commit]) -> dict[str, Patch]:
        return patches_of(self.repository.git, first_parent_spans(commits))

    def edits(self, after: str, paths: Collection[str], most: int) -> dict[str, Patch]:
        """Returns what its newest `most` commits since `after` did to `paths`, by commit id and oldest first."""
        walk = ("--no-follow", "--topo-order", "--reverse", f"--max-count={most}", f"{after}..{self.head}")
        return logged_patches(self.repository.git, walk, paths)
