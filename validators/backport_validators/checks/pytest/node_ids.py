"""Compares and shows test ids, and the entries of `select` and `quarantine` that stand for several."""

import shlex
from collections.abc import Collection
from posixpath import normpath

from backport_evidence.model.ids import file_of
from backport_validators.system.git_trees import is_within

_SHOWN = 8


def normalise(entry: str) -> str:
    return normpath(file_of(entry)) + entry[len(file_of(entry)) :]


def overlaps(test_id: str, others: Collection[str]) -> bool:
    """Whether a test's file or folder holds that of one of the `others`, or lies within it."""
    file = file_of(test_id)
    return any(is_within(file, file_of(other)) or is_within(file_of(other), file) for other in others)


def quote_first_few(items: list[str], separator: str = ", ") -> str:
    more = len(items) - _SHOWN
    return separator.join(map(shlex.quote, items[:_SHOWN])) + (f" (and {more} more)" if more > 0 else "")
