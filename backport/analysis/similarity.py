"""Measures how alike lines are, as the share of tokens that they have in common, from 0 to 1."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from backport.git.diff import WORD

VERSION = re.compile(r"v?\d+(?:\.\w+)+")
TOKEN = re.compile(rf"{VERSION.pattern}|\w+|\S")
PLAIN_TOKEN = re.compile(r"\w+|\S")
_COMMENT_STARTS = ("#", "//", "/*")
_LEAST_REWORDING = 0.5


def text_similarity(one: Iterable[str], other: Iterable[str]) -> float:
    """Compares two runs of lines strictly, for resolving conflicts: punctuation and repeated tokens count."""
    return token_share(Counter(TOKEN.findall("".join(one))), Counter(TOKEN.findall("".join(other))))


def token_share(one: Counter[str], other: Counter[str]) -> float:
    return 2 * (one & other).total() / (one.total() + other.total() or 1)


def line_similarity(one: str, other: str) -> float:
    """Compares two lines loosely, for recognising a change: by distinct `tokens`. A comment is never like code."""
    ours, theirs = _distinct_tokens(one), _distinct_tokens(other)
    if not any(map(WORD.match, ours & theirs)) or one.startswith(_COMMENT_STARTS) != other.startswith(_COMMENT_STARTS):
        return 0
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def find_rewording(line: str, candidates: Iterable[str], old: Iterable[str] = ()) -> str | None:
    """Returns the candidate most like `line`, unless it is too unlike it or closer to one of the `old` lines."""
    best = max(candidates, key=lambda candidate: line_similarity(candidate, line), default=None)
    if best is None or (similarity := line_similarity(best, line)) < _LEAST_REWORDING:
        return None
    return best if all(line_similarity(best, old_line) <= similarity for old_line in old) else None


def tokens(lines: Iterable[str]) -> list[str]:
    """Returns the words and signs of the lines, without those that a formatter may add or change."""
    return [token for line in lines for token in PLAIN_TOKEN.findall(line) if token not in "(),'\"\\"]


@lru_cache(maxsize=10_000)
def _distinct_tokens(line: str) -> frozenset[str]:
    return frozenset(tokens([line]))
