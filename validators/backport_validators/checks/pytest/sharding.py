"""Deals test files out to shards. Only the commits decide, so machines that collect differently still miss none."""

from collections.abc import Sequence
from typing import NamedTuple

from backport_evidence.model.shards import Shard


class Share(NamedTuple):
    """The test files that one shard runs: either just `files`, or all but those."""

    files: frozenset[str] = frozenset()
    all_but: bool = True

    def has(self, path: str) -> bool:
        return path not in self.files if self.all_but else path in self.files


def share_for(files: Sequence[str], shard: Shard) -> Share:
    """Returns a shard's share of the files. The first shard also takes whatever else pytest finds."""
    own = frozenset(path for place, path in enumerate(files) if shard.owns(place))
    return Share(frozenset(files) - own, all_but=True) if shard.number == 1 else Share(own, all_but=False)
