"""What a path or a line of a change counts for, in any language."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from itertools import chain

from backport.git.diff import WORD, FilePatch, Patch, worded
from backport_validators.system.git import to_text

# Inside a package, folders called `test`, `testing` or `doc` hold code that users run.
_TESTS = r"^(src/)?(test|testing|t|spec)/|(^|/)(tests|__tests__|testdata)/|(^|/)(test_[^/]*|conftest)\.py$|_test\.\w+$"
_DOCS = (
    r"^(docs?|documentation)/|^(changes|changelog(\.d)?|news|releasenotes)/(?!.*\.py$)"
    r"|(^|/)(newsfragments|news\.d)/|\.(md|rst|adoc)$"
    r"|(^|/)(\d+-)?(readme|authors|contributors|changes|changelog|news|releasenotes|faq|thanks)(\.txt)?$"
)
_TOKEN = re.compile(r"\w+|\S")
_DIRECTIVE = r"include|define|undef|if|el|endif|pragma|error|\s+(define [A-Z_]{2}|undef |ifn?def |include ?[<\"])"
_COMMENT = rf"#(?!!|\[|{_DIRECTIVE})|//|/\*|\* "
_ANCILLARY = re.compile(rf"import |from \S+ import |#include|{_COMMENT}")
_HEAD = re.compile(r"(?!(if|elif|else|for|while|try|except|finally|with|switch|case|do|async (with|for))\b)\w[^(=:{]*")
_LEAST_LIKENESS, _NEAR_COPY = 0.5, 0.75


def essence(change: Patch) -> Patch:
    """The files outside tests and docs; or the tests, if it changes no others; or else the docs."""
    code = [file for file in change if is_code(file.path)]
    return code or [file for file in change if not is_doc(file.path)] or change


@cache
def is_code(path: str) -> bool:
    return not is_doc(path) and not re.search(_TESTS, path)


def signature(file: FilePatch) -> set[str]:
    """The lines by which its change is known: those that it adds, or else, after a minus, those that it removes."""
    added = added_lines([file])
    return set(telling(added) or added) or {f"-{line}" for line in removed_lines([file])}


def telling(lines: Iterable[str]) -> list[str]:
    """Without imports and comments, which only go along with a change."""
    return [line for line in worded(lines) if not _ANCILLARY.match(line)]


def is_comment(line: str) -> bool:
    return bool(re.match(_COMMENT, line))


def added_lines(change: Patch) -> list[str]:
    return list(chain.from_iterable(file.worded_added for file in change))


def removed_lines(change: Patch) -> list[str]:
    return list(chain.from_iterable(file.worded_removed for file in change))


def tokens(lines: Iterable[str]) -> list[str]:
    """Without those that a formatter may add or change."""
    return [token for line in lines for token in _TOKEN.findall(line) if token not in "(),'\"\\"]


def counterpart(line: str, candidates: Iterable[str], old: Iterable[str] = ()) -> str | None:
    """The candidate that is another wording of `line`: like it, not commented out, and no nearer to the old code."""
    best = max(candidates, key=lambda candidate: _likeness(candidate, line), default=None)
    if best is None or (likeness := _likeness(best, line)) < _LEAST_LIKENESS:
        return None
    return best if all(_likeness(best, each) <= likeness for each in old) else None


def has_near_copy(line: str, candidates: Iterable[str]) -> bool:
    return any(_likeness(each, line) >= _NEAR_COPY for each in candidates)


@lru_cache(maxsize=32)
def scopes(content: bytes) -> list[tuple[str, ...]]:
    """For each line of a file, the section, definitions and calls that it stands in, outermost first."""
    found = []
    open_at: list[tuple[int, tuple[str, ...]]] = [(-1, ())]
    for line in to_text(content).split("\n"):
        text = line.lstrip()
        depth = len(line) - len(text)
        if line.startswith("[") and text.rstrip().endswith("]"):
            open_at = [(-1, (text.rstrip(),))]
        elif WORD.match(text):
            while open_at[-1][0] >= depth:
                open_at.pop()
        start, heads = open_at[-1]
        if start >= depth:
            heads = next(heads for start, heads in reversed(open_at) if start < depth)
        found.append(heads)
        if head := _HEAD.match(text):
            open_at.append((depth, (*heads, head[0].strip())))
    return found


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


@cache
def is_doc(path: str) -> bool:
    return bool(re.search(_DOCS, path, re.IGNORECASE))


@lru_cache(maxsize=10_000)
def _token_set(line: str) -> frozenset[str]:
    return frozenset(tokens([line]))


def _likeness(one: str, other: str) -> float:
    """The share of their tokens that they have in common."""
    ours, theirs = _token_set(one), _token_set(other)
    if not ours or not theirs or one.startswith(("#", "//", "/*")) != other.startswith(("#", "//", "/*")):
        return 0
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))
