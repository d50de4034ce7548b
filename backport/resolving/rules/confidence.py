"""Whether a person would very likely resolve a file in the same way."""

import re
from collections import Counter

from backport.resolving.base import identifiers
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines

_SMALL = 20  # lines. Each one that a pick adds may need adapting.
_TEST = re.compile(r"(^|[/_.-])(tests?|testing|conftest)([/_.-]|$)")


def is_sure(path: str, texts: FileVersions, replayed: list[tuple[ConflictHunk, Lines]]) -> bool:
    """For a file that needed no guess. `replayed` are its hunks outside the imports, each with its result.

    The doubt that remains is whether to bring main's neighbouring lines along. People often do that in tests
    and prose, and with larger changes, but they cannot where those lines use names that the release lacks.
    """
    if not identifiers.is_code(path):
        return False
    known = identifiers.names_in(path, texts.release)
    if replayed and all(_names_left(path, hunk, result) - known for hunk, result in replayed):
        return True
    added = Counter(split_lines(texts.source)) - Counter(split_lines(texts.base))
    return added.total() <= _SMALL and not (replayed and _TEST.search(path))


def _names_left(path: str, hunk: ConflictHunk, result: Lines) -> frozenset[str]:
    left = "".join(line for line in hunk.source if line not in result)
    return identifiers.names_in(path, left) - identifiers.names_in(path, "".join(result))
