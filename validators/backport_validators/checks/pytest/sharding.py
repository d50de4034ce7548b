"""Deals test files out to shards. Only the commits decide, so machines that collect differently still miss none."""

from collections.abc import Sequence
from typing import NamedTuple

from backport_evidence.model.shards import Shard


class Share(NamedTuple):
    """Either just `files`, or all but those."""

    files: frozenset[str] = frozenset()
    all_but: bool = True

    def has(self, path: str) -> bool:
        return (path in self.files) != self.all_but


def deal(files: Sequence[str], shard: Shard) -> Share:
    """The first shard also takes whatever else pytest finds."""
    first = shard.number == 1
    return Share(frozenset(path for place, path in enumerate(files) if shard.owns(place) != first), first)
