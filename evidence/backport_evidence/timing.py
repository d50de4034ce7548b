"""Paired measurements of one quantity on base and head."""

from msgspec import Struct


class Timing(Struct, frozen=True):
    """The total, a stage, a named metric or the peak memory of a `perf` check."""

    name: str
    unit: str
    pairs: tuple[tuple[float, float], ...]  # base, head
