"""Tells how likely a maintainer is to write what the rules made of a file.

Most results are wrong for one of two reasons. The maintainer takes main's side of a hunk, with the neighbouring lines
that the release lacks, or adapts the pick's new lines outside the conflict. benchmarks/README.md has the counts.
"""

from collections import Counter

from backport.analysis.similarity import tokens
from backport.resolving.base.edits import only_inserts
from backport.resolving.base.identifiers import has_known_syntax, names_in
from backport.resolving.base.indentation import non_blank
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines

MOST_ADDED_LINES = 20
_MOST_HUNK_LINES = 30


def is_large(texts: FileVersions) -> bool:
    """Returns whether the pick adds so many lines to the file that some are likely to need adapting."""
    return (Counter(split_lines(texts.source)) - Counter(split_lines(texts.base))).total() > MOST_ADDED_LINES


def doubt_about(hunk: ConflictHunk, result: Lines) -> str:
    """Returns why maintainers often resolve such a hunk in another way, even where it is settled. Else returns ""."""
    if max(map(len, hunk)) > _MOST_HUNK_LINES:
        return "a conflict in it is long"
    if only_inserts(hunk.source, hunk.base) and set(non_blank(hunk.release)) - {*hunk.base, *result}:
        return "the pick deletes lines that differ on the release"
    return ""


def agrees_with_main(hunk: ConflictHunk, result: Lines) -> bool:
    """Returns whether to take main's side of the hunk would give the same words as the result."""
    return tokens(hunk.source) == tokens(result)


def rules_out_main(path: str, texts: FileVersions, hunk: ConflictHunk, result: Lines) -> bool:
    """Returns whether the lines of main that the result leaves behind use a name that the release's file lacks."""
    if not has_known_syntax(path):
        return False
    left_behind = "".join(line for line in hunk.source if line not in result)
    names = names_in(path, left_behind) & names_in(path, texts.source)  # A piece of a docstring would pass for code.
    return bool(names - names_in(path, "".join(result)) - names_in(path, texts.release))
