"""What a rule proposes for a conflicted file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from backport.resolving.base.three_way import FileVersions, split_lines


class NoRuleError(Exception):
    """Its message says why a file is left to a person."""


class RuleUse(NamedTuple):
    """One use of a rule in a file."""

    rule: str
    sure: bool


class File(NamedTuple):
    mode: str
    text: str


class Proposal(NamedTuple):
    rule: str
    sure: bool
    files: Mapping[str, File | None]  # the conflicted path, and any other that changes; None removes it
    left_out: tuple[str, ...] = ()


def shortfall(path: str, texts: FileVersions, result: str) -> tuple[str, ...]:
    """What a result that no rule of ours made lacks of the pick's change, and of the release's own lines."""
    base, release, source, made = (
        Counter(line.strip() for line in split_lines(text) if any(map(str.isalnum, line))) for text in (*texts, result)
    )
    missing = list((source - base) - (made - (release & base)))
    kept = [line for line in base - source if made[line] >= release[line] > source[line]]
    lost = [line for line in release - base if not made[line]]
    sentences = (
        (missing, "{} lacks {}, which the pick adds."),
        (kept, "{} keeps {}, which the pick removes."),
        (lost, "{} loses {}, which the release has and main has not."),
    )
    return tuple(sentence.format(path, some_lines(lines)) for lines, sentence in sentences if lines)


def some_lines(lines: Sequence[str]) -> str:
    """Names lines in a sentence, by their number and the first of them."""
    first = next((line.strip() for line in lines if any(map(str.isalnum, line))), lines[0].strip())
    first = first.encode(errors="replace").decode()
    shown = f"`{first if len(first) <= 60 else first[:59] + '…'}`"
    return f"the line {shown}" if len(lines) == 1 else f"{len(lines)} lines from {shown} on"
