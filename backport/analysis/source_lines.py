"""Classifies the paths and lines of a change in any language: code or tests or docs, substantive or incidental."""

import re
from collections.abc import Iterable
from functools import cache, lru_cache

from backport.git.diff import WORD, FilePatch, Patch, significant_lines
from backport_validators.system.git import to_text

# Inside a package, folders called `test`, `testing` or `doc` hold code that users run.
_TESTS = r"^(src/)?(test|testing|t|spec)/|(^|/)(tests|__tests__|testdata)/|(^|/)(test_[^/]*|conftest)\.py$|_test\.\w+$"
_DOCS = (
    r"^(docs?|documentation)/|^(changes|changelog(\.d)?|news|releasenotes)/(?!.*\.py$)"
    r"|(^|/)(newsfragments|news\.d)/|\.(md|rst|adoc)$"
    r"|(^|/)(\d+-)?(readme|authors|contributors|changes|changelog|news|releasenotes|faq|thanks)(\.txt)?$"
)
_DIRECTIVE = r"include|define|undef|if|el|endif|pragma|error|\s+(define [A-Z_]{2}|undef |ifn?def |include ?[<\"])"
COMMENT = rf"#(?!!|\[|{_DIRECTIVE})|//|/\*|\* "
_INCIDENTAL = re.compile(rf"import |from \S+ import |#include|{COMMENT}")
_HEAD = re.compile(r"(?!(if|elif|else|for|while|try|except|finally|with|switch|case|do|async (with|for))\b)\w[^(=:{]*")


@cache
def is_doc(path: str) -> bool:
    return bool(re.search(_DOCS, path, re.IGNORECASE))


@cache
def is_code(path: str) -> bool:
    """Returns whether a file is neither a doc nor a test. Only the conventional places and names count as tests."""
    return not is_doc(path) and not re.search(_TESTS, path)


def may_be_test(path: str) -> bool:
    """Returns whether any word of the path suggests tests. Unlike `is_code`, it errs towards calling a file a test."""
    return bool(re.search(r"(^|[/_.-])(tests?|testing|conftest)([/_.-]|$)", path))


def core_files(change: Patch) -> Patch:
    """Returns the files that matter most: the code, or the tests if it changes no code, or else the docs."""
    code = [file for file in change if is_code(file.path)]
    return code or [file for file in change if not is_doc(file.path)] or change


def signature(file: FilePatch) -> set[str]:
    """Returns the lines that identify a change: those that it adds, or else those that it removes, behind a minus."""
    return set(substantive(file.worded_added) or file.worded_added) or {f"-{line}" for line in file.worded_removed}


def substantive(lines: Iterable[str]) -> list[str]:
    """Returns the stripped lines that have a word, without imports and comments, which only go along with a change."""
    return [line for line in significant_lines(lines) if not _INCIDENTAL.match(line)]


def added_lines(change: Patch) -> list[str]:
    return [line for file in change for line in file.worded_added]


def removed_lines(change: Patch) -> list[str]:
    return [line for file in change for line in file.worded_removed]


@lru_cache(maxsize=32)
def line_scopes(content: bytes) -> list[tuple[str, ...]]:
    """Returns, for each line of a file, the section, definitions and calls that enclose it, outermost first."""
    scopes = []
    stack: list[tuple[int, tuple[str, ...]]] = [(-1, ())]  # the open scopes, each with its indentation
    for line in to_text(content).split("\n"):
        text, depth = line.lstrip(), indent_width(line)
        if line.startswith("[") and text.rstrip().endswith("]"):
            stack = [(-1, (text.rstrip(),))]
        elif WORD.match(text):
            while stack[-1][0] >= depth:
                stack.pop()
        # A blank line or a closing bracket closes no scope, but may be outside the innermost ones.
        scope = next(outer for start, outer in reversed(stack) if start < depth)
        scopes.append(scope)
        if head := _HEAD.match(text):
            stack.append((depth, (*scope, head[0].strip())))
    return scopes


def indent_width(line: str) -> int:
    return len(line) - len(line.lstrip())
