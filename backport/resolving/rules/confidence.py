"""Decides whether a person would very likely resolve a text file as the rules did."""

from collections import Counter

from backport.analysis.source_lines import may_be_test
from backport.resolving.base.identifiers import has_known_syntax, names_in
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines

_MOST_ADDED_LINES = 20  # Each line that a pick adds may need adapting.


def find_doubt(path: str, texts: FileVersions, merged: list[tuple[ConflictHunk, Lines]]) -> str:
    """Returns why the confidence is low although nothing was guessed, or "" if it is high.

    `merged` are the hunks outside the imports, each with its result. The open question is whether to bring main's
    neighbouring lines along. People often do in tests and prose, and with larger changes, but they cannot where those
    lines use names that the release lacks.
    """
    if not has_known_syntax(path):
        return "it is neither Python nor C-like"
    if merged and all(_names_left_behind(path, *pair) - names_in(path, texts.release) for pair in merged):
        return ""
    added = Counter(split_lines(texts.source)) - Counter(split_lines(texts.base))
    if added.total() > _MOST_ADDED_LINES:
        return f"the pick adds more than {_MOST_ADDED_LINES} lines to it"
    return "it may be a test, where people often bring main's lines along" if merged and may_be_test(path) else ""


def _names_left_behind(path: str, hunk: ConflictHunk, result: Lines) -> frozenset[str]:
    left_behind = "".join(line for line in hunk.source if line not in result)
    return names_in(path, left_behind) - names_in(path, "".join(result))
