"""Runs the compiler and pyflakes on Python source, including that of Python 2."""

import ast
import re
import warnings
from functools import lru_cache
from typing import NamedTuple

from backport_validators.system.git import to_bytes

# These rewrite most Python 2 files well enough to read their names. Lines keep their numbers.
_PYTHON_2 = (
    (r"^([ \t]*)(?:print|exec)[ \t]+(?![(=>])(?=\S)", r"\1print, "),
    (r"^([ \t]*except\b.*), *(\w+) *:", r"\1 as \2:"),
    (r"^([ \t]*)raise ([\w.]+), ", r"\1print, \2, "),
    (r"(?<![\w.])0*(\d+)L?(?![\w.])", r"\1"),
    (r"\bur(?=['\"])", "r"),
    (r"\b(async|await)\b(?![ \t]+(?!import\b|as\b)[\w(])", r"\1_"),
)
_FOR_PYTHON_2 = r"^(import six|from six|from __future__ import .*(absolute_import|print_function|unicode_literals))\b"
_ONLY_IN_3 = (ast.JoinedStr, ast.AsyncFunctionDef, ast.NamedExpr, ast.Nonlocal, ast.YieldFrom, ast.Match)
_FIELDS_ONLY_IN_3 = ("annotation", "returns", "kwonlyargs", "posonlyargs", "cause")
_TOO_DEEP = "it is nested too deeply"


class LintReport(NamedTuple):
    error_in_3: str = ""  # the compiler's message, with the line that it is about
    error: str = ""  # the same, with allowance for Python 2
    undefined: frozenset[str] = frozenset()
    unused: frozenset[str] = frozenset()  # imported names
    redefined: frozenset[str] = frozenset()


def is_python(path: str) -> bool:
    return path.endswith((".py", ".pyi"))


@lru_cache(maxsize=16)
def lint(text: str) -> LintReport:
    from pyflakes import checker

    tree = _parse(text)
    error_in_3 = tree if isinstance(tree, str) else ""
    if error_in_3:
        for pattern, replacement in _PYTHON_2:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        tree = _parse(text)
    if isinstance(tree, str):
        return LintReport(error_in_3, tree)
    try:
        messages = checker.Checker(tree).messages
    except RecursionError:
        return LintReport(error_in_3, _TOO_DEEP)

    def names(*kinds: str) -> frozenset[str]:
        return frozenset(str(message.message_args[0]) for message in messages if type(message).__name__ in kinds)

    undefined = names("UndefinedName", "UndefinedLocal", "UndefinedExport", "ImportStarUsage")
    unused = frozenset(re.split(r"[. ]", name)[-1] for name in names("UnusedImport"))
    return LintReport(error_in_3, "", undefined, unused, names("RedefinedWhileUnused"))


def drops_python_2(before: str, after: str) -> bool:
    """Returns whether a file that is written to run on Python 2 too gains syntax that only Python 3 reads."""
    return (
        bool(re.search(_FOR_PYTHON_2, before, re.MULTILINE)) and _needs_python_3(after) and not _needs_python_3(before)
    )


def _needs_python_3(text: str) -> bool:
    tree = _parse(text)
    return not isinstance(tree, str) and any(
        isinstance(node, _ONLY_IN_3) or any(getattr(node, field, None) for field in _FIELDS_ONLY_IN_3)
        for node in ast.walk(tree)
    )


def _parse(text: str) -> ast.Module | str:
    """Returns the syntax tree, or an error message without line numbers, so that the sides' errors compare."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(to_bytes(text), "<merged>", "exec", dont_inherit=True)  # It finds more than the parser.
            return ast.parse(to_bytes(text))
    except SyntaxError as error:
        return f"{re.sub(r' ?[(]?(detected at|on) line.*', '', error.msg)} at `{(error.text or '').strip()[:60]}`"
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error) or _TOO_DEEP
