"""Tells from indentation and brackets where lines belong."""

import re
from collections.abc import Sequence
from itertools import accumulate

from backport.analysis.similarity import text_similarity
from backport.resolving.base.edits import only_inserts
from backport.resolving.base.proposal import NoRuleError
from backport.resolving.base.three_way import Lines

_DISTINCTIVE_LENGTH = 20  # A shorter line turns up in unrelated code.
_SAME_STATEMENT = 0.9
_SECTION = re.compile(r"\[[^\n,]+\]\s*$")
_KEY = re.compile(r"\s*(?:#define\s+(\w+)|[\"']?([\w.-]+)[\"']?\s*[:=])")
_LEAD_IN = re.compile(r"\s*(@|#(?!define|include|endif)|//|/?\*)")


def is_distinctive(line: str) -> bool:
    line = line.strip()
    return len(line) >= _DISTINCTIVE_LENGTH and not line.startswith(("import ", "from ", "#include"))


def non_blank(lines: Sequence[str]) -> Lines:
    return [line for line in lines if line.strip()]


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def depth(line: str) -> int:
    """Returns the width of the indentation; -1 for a heading of an INI or TOML file, which holds the lines below."""
    return -1 if _SECTION.match(line) else len(indent_of(line).expandtabs())


def continues_block(above: Sequence[str], lines: Sequence[str]) -> bool:
    """Returns whether `lines` are inside a block that `above` opens."""
    above, lines = non_blank(above), non_blank(lines)
    return bool(above and lines) and depth(lines[0]) > min(map(depth, above))


def is_balanced(lines: Sequence[str]) -> bool:
    """Returns whether the lines close each bracket that they open, and no other."""
    levels = list(accumulate(1 if sign in "([{" else -1 for sign in re.findall(r"[][(){}]", "".join(lines))))
    return not levels or (min(levels) == 0 and levels[-1] == 0)


def ends_with_lead_in(lines: Sequence[str]) -> bool:
    """Returns whether these end with a decorator or a comment for the line that follows."""
    if not lines or not lines[-1].strip():
        return False
    outermost = min(map(depth, non_blank(lines)))
    starts = [line for line in non_blank(lines) if depth(line) == outermost and line.strip()[0] not in ")]}"]
    return bool(starts and _LEAD_IN.match(starts[-1]))


def join_insertions(release: Lines, source: Lines) -> Lines:
    """Joins two insertions. What continues the block above goes first, and what decorates the line below goes last."""
    for fewer, more in ((source, release), (release, source)):
        if only_inserts(non_blank(fewer), non_blank(more)):
            return more
    if _keys(release) & _keys(source) or _are_rivals(non_blank(release), non_blank(source)):
        raise NoRuleError("Both sides add their own version of the same lines.")
    if ends_with_lead_in(release) != ends_with_lead_in(source):
        return source + release if ends_with_lead_in(release) else release + source
    return source + release if depth(non_blank(source)[0]) > depth(non_blank(release)[0]) else release + source


def _are_rivals(release: Lines, source: Lines) -> bool:
    """Returns whether two insertions look like two versions of the same code."""
    one_statement = len(release) == 1 and len(source) == 1 and is_distinctive(source[0])
    return release[0] == source[0] or (one_statement and text_similarity(release, source) >= _SAME_STATEMENT)


def _keys(lines: Lines) -> set[str]:
    """Returns the names that the outermost lines set or define."""
    outermost = min(map(depth, non_blank(lines)))
    return {key[1] or key[2] for line in lines if depth(line) == outermost and (key := _KEY.match(line))}
