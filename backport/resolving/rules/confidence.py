"""Tells how likely a maintainer is to write what the rules made of a file.

Most results are wrong for one of two reasons. The maintainer takes main's side of a hunk, with the neighbouring lines
that the release lacks, or adapts the pick's new lines outside the conflict. benchmarks/README.md has the counts.
"""

from collections import Counter

from backport.analysis.similarity import tokens
from backport.resolving.base.identifiers import has_known_syntax, names_in
from backport.resolving.base.three_way import ConflictHunk, FileVersions, Lines, split_lines

MOST_ADDED_LINES = 20


def is_large(texts: FileVersions) -> bool:
    """Returns whether the pick adds so many lines to the file that some are likely to need adapting."""
    return (Counter(split_lines(texts.source)) - Counter(split_lines(texts.base))).total() > MOST_ADDED_LINES


def agrees_with_main(hunk: ConflictHunk, result: Lines) -> bool:
    """Returns whether to take main's side of the hunk would give the same words as the result."""
    return tokens(hunk.source) == tokens(result)


def rules_out_main(path: str, release: str, hunk: ConflictHunk, result: Lines) -> bool:
    """Returns whether the lines of main that the result leaves behind use a name that the release's file lacks."""
    if not has_known_syntax(path):
        return False
    left_behind = "".join(line for line in hunk.source if line not in result)
    return bool(names_in(path, left_behind) - names_in(path, "".join(result)) - names_in(path, release))
