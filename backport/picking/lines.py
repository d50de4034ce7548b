"""What a path or a line of a change counts for, in any language."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from backport.patches import Patch

# Inside a package, folders called `test`, `testing` or `doc` hold code that users run.
_TESTS = r"^(src/)?(test|testing|t|spec)/|(^|/)(tests|__tests__|testdata)/|(^|/)(test_[^/]*|conftest)\.py$|_test\.\w+$"
_DOCS = (
    r"^(docs?|documentation|changes|changelog(\.d)?|news|releasenotes)/|(^|/)(newsfragments|news\.d)/|\.(md|rst|adoc)$"
    r"|(^|/)(\d+-)?(readme|authors|contributors|changes|changelog|news|releasenotes|faq|thanks)(\.txt)?$"
)
_TOKEN = re.compile(r"\w+|\S")
_ANCILLARY = re.compile(r"import |from \S+ import |#(?!!|define|undef|if|el|endif|pragma|\[)|//|/\*|\* ")
_WORD = re.compile(r"\w")
_HEAD = re.compile(r"(?!(if|elif|else|for|while|try|except|finally|with|switch|case|do|async (with|for))\b)\w[^(=:{]*")
_LEAST_LIKENESS = 0.5


def essence(change: Patch) -> Patch:
    """The files outside tests and docs; or the tests, if it changes no others; or else the docs."""
    tested = [file for file in change if not re.search(_DOCS, file.path, re.IGNORECASE)]
    return [file for file in tested if not re.search(_TESTS, file.path)] or tested or change


def worded(lines: Iterable[str]) -> list[str]:
    """Without their indentation. Blank lines and lone brackets come and go with any edit, so they are left out."""
    return [line.strip() for line in lines if _WORD.search(line)]


def telling(lines: Iterable[str]) -> list[str]:
    """Without imports and comments, which only go along with a change."""
    return [line for line in worded(lines) if not _ANCILLARY.match(line)]


def added_lines(change: Patch) -> list[str]:
    return worded(line for file in change for hunk in file.hunks for line in hunk.added)


def removed_lines(change: Patch) -> list[str]:
    return worded(line for file in change for hunk in file.hunks for line in hunk.removed)


def tokens(lines: Iterable[str]) -> list[str]:
    """Without those that a formatter may add or change."""
    return [token for line in lines for token in _TOKEN.findall(line) if token not in "(),'\"\\"]


def counterpart(line: str, candidates: Iterable[str], old: Iterable[str] = ()) -> str | None:
    """The candidate that is another wording of `line`: like it, not commented out, and no nearer to the old code."""
    best = max(candidates, key=lambda candidate: _likeness(candidate, line), default=None)
    if best is None or (likeness := _likeness(best, line)) < _LEAST_LIKENESS:
        return None
    return best if all(_likeness(best, each) <= likeness for each in old) else None


def scope(lines: Sequence[str], position: int) -> tuple[str, ...]:
    """The definitions, calls and sections that a line stands in, innermost first."""
    heads, depth = [], indentation(lines[position])
    for line in reversed(lines[:position]):
        if line.startswith("[") and line.rstrip().endswith("]"):
            return (*heads, line.rstrip())
        if indentation(line) < depth and _WORD.match(line.lstrip()):
            depth = indentation(line)
            heads += [head[0].strip()] if (head := _HEAD.match(line.lstrip())) else []
    return tuple(heads)


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


@lru_cache(maxsize=10_000)
def _token_set(line: str) -> frozenset[str]:
    return frozenset(tokens([line]))


def _likeness(one: str, other: str) -> float:
    """The share of their tokens that they have in common."""
    ours, theirs = _token_set(one), _token_set(other)
    if not ours or not theirs or one.startswith(("#", "//", "/*")) != other.startswith(("#", "//", "/*")):
        return 0
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))
