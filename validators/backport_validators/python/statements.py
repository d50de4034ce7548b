"""Finds the statements of a Python file that can run, and the probes that show whether each did."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from backport_evidence.model.coverage import LOADED

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The body of such a function is compiled from its source or its bytecode, and never runs as Python.
_COMPILING = re.compile(r"\b(?:n?jit|script_method|guvectorize|torch\.compile)\b")


class Statement(NamedTuple):
    first: int
    last: int  # of a compound statement, the last line of its header
    probes: tuple[int, ...]  # none if it cannot be measured
    function: Function | None  # the innermost around it, or itself; None if it runs on import
    is_import: bool = False


class Statements:
    def __init__(self, module: ast.Module) -> None:
        self._all = sorted(_statements(module, None, measurable=True), key=lambda statement: statement.first)
        self._firsts = [statement.first for statement in self._all]
        inert = (node for node in ast.walk(module) if isinstance(node, ast.Expr) and _is_inert(node))
        self._docstrings = [(node.lineno, node.end_lineno or 0) for node in inert]

    def at(self, line: int) -> Statement | None:
        """Returns the statement on a line, and of several the last. A comment or a docstring has none."""
        place = bisect_right(self._firsts, line)
        return self._all[place - 1] if place and self._all[place - 1].last >= line else None

    def around(self, line: int, indentation: int) -> Statement | None:
        """Returns a stand-in for code with that indentation, which was deleted after `line`."""
        if any(first <= line < last for first, last in self._docstrings):
            return None
        place = bisect_right(self._firsts, line)
        before, after = self._all[max(place - 1, 0) : place], self._all[place : place + 1]
        if before and before[0].last > line:
            return before[0]
        # It was in a function only if it was indented further than that function's `def`.
        near = [statement for statement in before if statement.function and statement.function.col_offset < indentation]
        if not near:
            return Statement(line, line, (LOADED,), None)
        near += [statement for statement in after if statement.function is near[0].function]
        return Statement(line, line, tuple(probe for statement in near for probe in statement.probes), near[0].function)


def has_same_code(first: ast.Module, second: ast.Module) -> bool:
    """Whether two versions of a file differ only in layout and comments."""
    try:
        return ast.dump(first) == ast.dump(second)
    except RecursionError:
        return False


def _statements(parent: ast.AST, function: Function | None, *, measurable: bool) -> Iterator[Statement]:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.match_case):
            yield from _statements(node, function, measurable=measurable)
        if not isinstance(node, ast.stmt | ast.ExceptHandler):
            continue
        if _is_inert(node) or (function and isinstance(node, ast.AnnAssign) and node.value is None):
            continue
        if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
            yield from _statements(ast.Module(node.orelse, []), function, measurable=measurable)
            continue
        first, last = _own_lines(node)
        owner, visible, probes = function, measurable, tuple(range(first, last + 1))
        if isinstance(node, Function) and not all(map(_is_inert, node.body)):
            compiled = any(_COMPILING.search(ast.unparse(decorator)) for decorator in node.decorator_list)
            owner, visible, probes = node, measurable and not compiled, (-first,)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Lambda):
            probes = (-node.value.lineno,)
        elif function and node in function.body and first <= _own_lines(function)[1]:
            probes = (-_own_lines(function)[0],)  # It shares the line of its `def`, which runs without it.
        is_import = isinstance(node, ast.Import | ast.ImportFrom)
        yield Statement(first, last, probes if visible else (), owner, is_import)
        yield from _statements(node, owner, measurable=visible)


def _own_lines(node: ast.stmt | ast.ExceptHandler) -> tuple[int, int]:
    """Returns the first and the last line of a statement, with its decorators and without the blocks under it."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    if isinstance(node, ast.Match):
        return first, node.subject.end_lineno or first
    if not (body := getattr(node, "body", None)):
        return first, node.end_lineno or first
    inner = body[0]
    start = min(part.lineno for part in (inner, *getattr(inner, "decorator_list", ())))
    return first, max(start - 1, node.lineno)


def _is_inert(node: ast.AST) -> bool:
    """Whether a statement compiles to nothing, as a docstring, `...` and `global` do."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or isinstance(node, ast.Global | ast.Nonlocal)
