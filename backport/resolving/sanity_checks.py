"""Refuses a proposal that has a fault which neither side had.

Each `_check_` function returns the fault as words that complete "The result would", or "" if it finds none.
"""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from backport.resolving.base import identifiers, python_lint
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import NoRuleError, Proposal
from backport.resolving.base.three_way import FileVersions
from backport_validators.system.conflict_markers import find_markers
from backport_validators.system.git import to_bytes
from backport_validators.system.git_trees import Tree

_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"))
_ATTRIBUTE = re.compile(r"\bself\.(\w+)[\w., ]*(?::[^=\n]+)?=(?!=)|\bdef (\w+)|^    (\w+) *[:=]", re.MULTILINE)
_DEFINITION = re.compile(r"(?m)^\s*(?:from \S+ import (\([^)]*|.*)|import (.*)|(?:async )?(?:def|class) (\w+)|(\w+) =)")
_OF_SELF = re.compile(r"self\.(?<!\wself\.)(\w+)")
_PARSERS: dict[str, Callable[[str], object]] = {".json": json.loads, ".ipynb": json.loads, ".toml": tomllib.loads}
_C_FILES = ("*.c", "*.h", "*.cc", "*.cpp", "*.cxx", "*.hpp", "*.cu", "*.cuh", "*.def", "*.inc", "*.in")


def check(context: ConflictContext, proposal: Proposal) -> None:
    """Raises NoRuleError for the first fault in one of the proposal's regular files."""
    for path, file in proposal.files.items():
        if file is None or not file.mode.startswith("100"):
            continue
        texts, result = context.versions(path), file.text
        fault = _check_markers(path, texts, result)
        if python_lint.is_python(path):
            fault = fault or _check_python(path, texts, result) or _check_attributes(path, texts, result)
        elif identifiers.has_known_syntax(path) or path.endswith((".tcl", ".css")):
            fault = fault or _check_balance(path, texts, result) or _check_c_names(context, path, texts, result)
        elif parse := _PARSERS.get(path[path.rfind(".") :]):
            fault = fault or _check_data(parse, texts, result)
        if fault:
            raise NoRuleError(f"The result would {fault}.")


def _check_markers(path: str, texts: FileVersions, result: str) -> str:
    def markers(text: str) -> Counter[str]:
        return Counter(line for _, line in find_markers(path, to_bytes(text), 7, conflicted=True))

    return "hold conflict markers" if markers(result) - (markers(texts.release) | markers(texts.source)) else ""


def _check_python(path: str, texts: FileVersions, result: str) -> str:
    if python_lint.drops_python_2(texts.release, result):
        return "have a syntax error in Python 2, which the release's file is written for"
    found = python_lint.lint(result)
    if not (found.error_in_3 or found.error or found.undefined or found.redefined):
        return ""
    release, source = python_lint.lint(texts.release), python_lint.lint(texts.source)
    # What only Python 2 reads must not get into a file that Python 3 could read.
    if found.error_in_3 and not (release.error_in_3 or source.error_in_3):
        return f"have a syntax error: {found.error_in_3}"
    if found.error and found.error not in (release.error, source.error):
        return f"have a syntax error: {found.error}"
    if found.error:  # The file is too old or too new for this Python, so patterns must do.
        defined = set(re.findall(r"\w+", " ".join(map(" ".join, _DEFINITION.findall(texts.source)))))
        undefined = identifiers.foreign_names(path, texts, result) & defined
        return _check_balance(path, texts, result) or _undefined(undefined)
    if twice := found.redefined - release.redefined - source.redefined:
        return f"define {_listed(twice)} twice"
    return _undefined(found.undefined - release.undefined - source.undefined)


def _check_attributes(path: str, texts: FileVersions, result: str) -> str:
    """Looks for an attribute of `self` that main's file defines, and the result only reads."""
    read = set(_OF_SELF.findall(result)) & identifiers.foreign_names(path, texts, result)
    if not read:
        return ""
    on_main, in_result = (set(map("".join, _ATTRIBUTE.findall(text))) for text in (texts.source, result))
    return _undefined((read & on_main) - in_result)


def _check_c_names(context: ConflictContext, path: str, texts: FileVersions, result: str) -> str:
    """Looks, without a compiler, for a name that main had before the pick, and that no file of the release has."""
    if not path.endswith(identifiers.C_SUFFIXES):
        return ""
    new = identifiers.names_in(path, result) - identifiers.names_in(path, texts.release)
    unknown = new - _grep_words(context.release, new, _C_FILES)
    before = identifiers.names_in(path, texts.base)
    headers = [pattern for pattern in _C_FILES if "h" in pattern]
    return _undefined((unknown & before) | _grep_words(context.base, unknown - before, headers))


def _grep_words(tree: Tree, words: frozenset[str], patterns: Sequence[str]) -> set[str]:
    """Returns those of the words that are in the tree's files that match the patterns."""
    if not words:
        return set()
    plain = ("-I", "-h", "--no-line-number", "--no-column", "--no-color", "--no-recurse-submodules")
    command = ("grep", *plain, "--word-regexp", "--only-matching", "--extended-regexp", "-f", "-", tree.commit)
    return set(tree.git.run(*command, "--", *patterns, stdin="|".join(sorted(words)), ok=(0, 1)).text.split())


def _check_balance(path: str, texts: FileVersions, result: str) -> str:
    def balance(text: str) -> list[int]:
        code = identifiers.code_of(path, text)
        conditions = re.findall(r"^[ \t]*#[ \t]*(if|endif)", code, re.MULTILINE)
        counts = [code.count(opener) - code.count(closer) for opener, closer in _PAIRS]
        return [*counts, conditions.count("if") - conditions.count("endif"), code.count("/*"), code.count("*/")]

    base, release, source = map(balance, texts)
    expected = [ours + theirs - old for old, ours, theirs in zip(base, release, source, strict=True)]
    return "" if balance(result) in (release, expected) else "leave a bracket, a comment or an #if unmatched"


def _check_data(parse: Callable[[str], object], texts: FileVersions, result: str) -> str:
    def error_in(text: str) -> str:
        try:
            parse(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            return str(error)
        return ""

    found = error_in(result)
    return f"have a syntax error: {found}" if found and not (error_in(texts.release) and error_in(texts.source)) else ""


def _undefined(names: Collection[str]) -> str:
    return f"leave {_listed(names)} undefined" if names else ""


def _listed(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(names)[:5])
