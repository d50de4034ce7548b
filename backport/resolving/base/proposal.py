"""What a resolver is, and what it proposes for a conflicted file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from backport.resolving.base.three_way import FileVersions, split_lines


class NoRuleError(Exception):
    """A rule or a resolver gives up on a file. The message is a sentence that tells the user why."""


class RuleUse(NamedTuple):
    rule: str
    sure: bool  # False for a guess


class File(NamedTuple):
    mode: str
    text: str


class Proposal(NamedTuple):
    rule: str
    sure: bool  # whether the confidence is high
    files: Mapping[str, File | None]  # the conflicted path, and any other that changes; None removes it
    left_out: tuple[str, ...] = ()  # a sentence for each part of either side that the result lacks
    unlikely: str = ""  # if it is too often wrong to be suggested, a sentence that says why


class Resolver(Protocol):
    """A source of resolutions for the files of one conflicted pick. `suggestion.suggest` lists them in order."""

    name: str  # for the log

    def propose(self, path: str) -> Proposal | None:
        """Returns a proposal, or None for a file that is not its kind. Raises NoRuleError if it tries and fails."""


def describe_losses(path: str, texts: FileVersions, result: str) -> tuple[str, ...]:
    """Describes what a result from outside our rules lacks of the pick's change, and of the release's own lines."""
    base, release, source, made = (
        Counter(line.strip() for line in split_lines(text) if any(map(str.isalnum, line))) for text in (*texts, result)
    )
    missing = list((source - base) - (made - (release & base)))
    kept = [line for line in base - source if release[line] > source[line] and made[line] >= release[line]]
    lost = [line for line in release - base if not made[line]]
    sentences = (
        (missing, "{} lacks {}, which the pick adds."),
        (kept, "{} keeps {}, which the pick removes."),
        (lost, "{} loses {}, which the release has and main has not."),
    )
    return tuple(sentence.format(path, describe_lines(lines)) for lines, sentence in sentences if lines)


def describe_lines(lines: Sequence[str]) -> str:
    """Names lines in a sentence, by their number and the first of them."""
    first = next((line.strip() for line in lines if any(map(str.isalnum, line))), lines[0].strip())
    first = first.encode(errors="replace").decode()
    shown = f"`{first if len(first) <= 60 else first[:59] + '…'}`"
    return f"the line {shown}" if len(lines) == 1 else f"{len(lines)} lines from {shown} on"
