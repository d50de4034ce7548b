"""What indentation says about where lines belong."""

import re
from collections.abc import Sequence
from itertools import accumulate

from backport.resolving.base.edits import edits, likeness
from backport.resolving.base.proposal import NoRuleError
from backport.resolving.base.three_way import Lines

_TELLING_LENGTH = 20  # A shorter line turns up in unrelated code.
_SAME_STATEMENT = 0.9
_SECTION = re.compile(r"\[[^\n,]+\]\s*$")
_KEY = re.compile(r"\s*(?:#define\s+(\w+)|[\"']?([\w.-]+)[\"']?\s*[:=])")
_LEADS_ON = re.compile(r"\s*(@|#(?!define|include|endif)|//|/?\*)")


def is_telling(line: str) -> bool:
    line = line.strip()
    return len(line) >= _TELLING_LENGTH and not line.startswith(("import ", "from ", "#include"))


def filled(lines: Sequence[str]) -> Lines:
    return [line for line in lines if line.strip()]


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def depth(line: str) -> int:
    """A section's heading, in an INI or TOML file, holds the lines below it."""
    return -1 if _SECTION.match(line) else len(indent_of(line).expandtabs())


def continues(above: Sequence[str], lines: Sequence[str]) -> bool:
    """Whether `lines` are inside a block that `above` opens."""
    above, lines = filled(above), filled(lines)
    return bool(above and lines) and depth(lines[0]) > min(map(depth, above))


def stands_alone(lines: Sequence[str]) -> bool:
    """Whether the lines close each bracket that they open, and no other."""
    levels = list(accumulate(1 if each in "([{" else -1 for each in re.findall(r"[][(){}]", "".join(lines))))
    return not levels or min(levels) == levels[-1] == 0


def leads_on(lines: Sequence[str]) -> bool:
    """Whether these end with a decorator or a comment for the line that follows."""
    if not lines or not lines[-1].strip():
        return False
    outermost = min(map(depth, filled(lines)))
    starts = [line for line in filled(lines) if depth(line) == outermost and line.strip()[0] not in ")]}"]
    return bool(starts and _LEADS_ON.match(starts[-1]))


def both_inserted(release: Lines, source: Lines) -> Lines:
    """The lines of both. What continues the block above goes first, and what decorates the line below goes last."""
    for fewer, more in ((source, release), (release, source)):
        if all(edit.inserts for edit in edits(filled(fewer), filled(more))):
            return more
    if _keys(release) & _keys(source) or _are_rivals(filled(release), filled(source)):
        raise NoRuleError("Both sides add their own version of the same lines.")
    if leads_on(release) != leads_on(source):
        return source + release if leads_on(release) else release + source
    return source + release if depth(filled(source)[0]) > depth(filled(release)[0]) else release + source


def _are_rivals(release: Lines, source: Lines) -> bool:
    one_statement = len(release) == len(source) == 1 and is_telling(source[0])
    return release[0] == source[0] or (one_statement and likeness(release, source) >= _SAME_STATEMENT)


def _keys(lines: Lines) -> set[str]:
    outermost = min(map(depth, filled(lines)))
    return {key[1] or key[2] for line in lines if depth(line) == outermost and (key := _KEY.match(line))}
