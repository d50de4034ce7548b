"""Refuses a result that has a fault which neither side had."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable

from backport.resolving.base import identifiers, python_lint
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import File, NoRuleError
from backport.resolving.base.three_way import FileVersions
from backport_validators.system.conflict_markers import find_markers
from backport_validators.system.git import to_bytes

_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"))
_ATTRIBUTE = re.compile(r"\bself\.(\w+)[\w., ]*(?::[^=\n]+)?=(?!=)|\bdef (\w+)|^    (\w+) *[:=]", re.MULTILINE)
_OF_SELF = re.compile(r"self\.(?<!\wself\.)(\w+)")
_PARSERS: dict[str, Callable[[str], object]] = {".json": json.loads, ".ipynb": json.loads, ".toml": tomllib.loads}
_C_FILES = ("*.c", "*.h", "*.cc", "*.cpp", "*.cxx", "*.hpp", "*.cu", "*.cuh", "*.def", "*.inc", "*.in")


def check(scene: ConflictContext, path: str, file: File) -> None:
    """Raises NoRuleError."""
    texts, result = scene.versions(path), file.text
    if not file.mode.startswith("100"):
        return
    fault = _markers(path, texts, result)
    if python_lint.is_python(path):
        fault = fault or _python(path, texts, result) or _attributes(path, texts, result)
    elif identifiers.is_code(path) or path.endswith((".tcl", ".css")):
        fault = fault or _balance(path, texts, result) or _c_names(scene, path, texts, result)
    elif parse := _PARSERS.get(path[path.rfind(".") :]):
        fault = fault or _data(parse, texts, result)
    if fault:
        raise NoRuleError(f"The result would {fault}.")


def _markers(path: str, texts: FileVersions, result: str) -> str:
    def markers(text: str) -> Counter[str]:
        return Counter(line for _, line in find_markers(path, to_bytes(text), 7, conflicted=True))

    return "hold conflict markers" if markers(result) - (markers(texts.release) | markers(texts.source)) else ""


def _python(path: str, texts: FileVersions, result: str) -> str:
    if python_lint.drops_python_2(texts.release, result):
        return "have a syntax error in Python 2, which the release's file is written for"
    found = python_lint.report(result)
    if found == python_lint.LintReport(unused=found.unused):
        return ""
    sides = python_lint.report(texts.release), python_lint.report(texts.source)
    # What only Python 2 reads must not get into a file that Python 3 could read.
    if found.error_in_3 and not any(side.error_in_3 for side in sides):
        return f"have a syntax error: {found.error_in_3}"
    if found.error:
        if found.error not in (side.error for side in sides):
            return f"have a syntax error: {found.error}"
        # It is too old or too new for this Python.
        return _balance(path, texts, result) or _undefined(
            identifiers.foreign(path, texts, result) & _defined(texts.source)
        )
    if twice := found.redefined - sides[0].redefined - sides[1].redefined:
        return f"define {_listed(twice)} twice"
    return _undefined(found.undefined - sides[0].undefined - sides[1].undefined)


def _attributes(path: str, texts: FileVersions, result: str) -> str:
    """An attribute of `self` that main's file defines, and the result only reads."""

    def defined(text: str) -> set[str]:
        return {each for groups in _ATTRIBUTE.findall(text) for each in groups if each}

    read = set(_OF_SELF.findall(result)) - identifiers.names_in(path, texts.release)
    read = read and read & identifiers.foreign(path, texts, result)
    return _undefined(read and read & defined(texts.source) - defined(result))


def _defined(text: str) -> set[str]:
    lines = re.findall(
        r"^\s*(?:from \S+ import (\([^)]*|.*)|import (.*)|(?:async )?(?:def|class) (\w+)|(\w+) =)", text, re.M
    )
    return set(re.findall(r"\w+", " ".join(map(" ".join, lines))))


def _c_names(scene: ConflictContext, path: str, texts: FileVersions, result: str) -> str:
    """Without a compiler: a name that main had before the pick, and that no file of the release has."""
    if not identifiers.is_c(path):
        return ""
    new = identifiers.names_in(path, result) - identifiers.names_in(path, texts.release)
    unknown = new - scene.words(scene.release, new, _C_FILES)
    before = identifiers.names_in(path, texts.base)
    headers = [pattern for pattern in _C_FILES if "h" in pattern]
    return _undefined(unknown & before | scene.words(scene.base, unknown - before, headers))


def _balance(path: str, texts: FileVersions, result: str) -> str:
    def balance(text: str) -> list[int]:
        code = identifiers.code_of(path, text)
        conditions = re.findall(r"^[ \t]*#[ \t]*(if|endif)", code, re.MULTILINE)
        counts = [code.count(opener) - code.count(closer) for opener, closer in _PAIRS]
        return [*counts, conditions.count("if") - conditions.count("endif"), code.count("/*"), code.count("*/")]

    now, (base, release, source) = balance(result), map(balance, texts)
    expected = [ours + theirs - old for old, ours, theirs in zip(base, release, source, strict=True)]
    return "" if now in (release, expected) else "leave a bracket, a comment or an #if unmatched"


def _data(parse: Callable[[str], object], texts: FileVersions, result: str) -> str:
    def error(text: str) -> str:
        try:
            parse(text.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as error:
            return str(error)
        return ""

    found = error(result)
    return f"have a syntax error: {found}" if found and not (error(texts.release) and error(texts.source)) else ""


def _undefined(found: set[str] | frozenset[str]) -> str:
    return f"leave {_listed(found)} undefined" if found else ""


def _listed(found: set[str] | frozenset[str]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(found)[:5])
