"""Finds the statements of a Python file that can run, and the probes that show whether each did."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from backport_evidence.model.coverage import LOADED

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The body of such a function is compiled from its source or its bytecode, and never runs as Python.
_COMPILING = re.compile(r"\b(?:n?jit|script_method|guvectorize|torch\.compile)\b")


class Depth(IntEnum):
    """How much it takes to run a statement. One of a lower depth says nothing about one of a higher."""

    IMPORT = 0  # an import statement at the top
    LOADING = 1  # anything else that runs when the module is loaded
    CALL = 2  # code in a function, a lambda or the `__main__` block


class Statement(NamedTuple):
    first: int
    last: int  # of a compound statement, the last line of its header
    probes: tuple[int, ...]  # none if it cannot be measured
    depth: Depth
    column: int = 0
    function: Function | None = None  # the innermost around it, or itself


class Statements:
    def __init__(self, module: ast.Module) -> None:
        self._all: list[Statement] = []
        self._branches: dict[int, Statement] = {}  # by line: the parts of statements that may be passed over
        self._add_block(module, Statement(0, 0, (LOADED,), Depth.LOADING))
        self._all.sort(key=lambda statement: statement.first)
        self._firsts = [statement.first for statement in self._all]
        self._docstrings = [node for node in ast.walk(module) if isinstance(node, ast.Expr) and _is_inert(node)]
        self._strings = [node for node in ast.walk(module) if isinstance(node, ast.Constant | ast.JoinedStr)]

    def at(self, line: int) -> Statement | None:
        """Returns the code on a line. A docstring has none."""
        place = bisect_right(self._firsts, line)
        if not place or self._all[place - 1].last < line:
            return None
        return self._branches.get(line) or self._all[place - 1]

    def is_in_string(self, line: int) -> bool:
        """Whether the end of a line is inside a string, where what looks like a comment is none."""
        return any(node.lineno <= line < (node.end_lineno or 0) for node in self._strings)

    def around(self, line: int, deleted: Sequence[str]) -> Statement | None:
        """Returns a stand-in for the lines that were deleted after `line`."""
        if any(node.lineno <= line < (node.end_lineno or 0) for node in self._docstrings):
            return None
        column, place = len(deleted[0]) - len(deleted[0].lstrip()), bisect_right(self._firsts, line)
        before, after = self._all[max(place - 1, 0) : place], self._all[place : place + 1]
        if before and before[0].last > line:
            return before[0]
        if after and after[0].function and all(text.lstrip().startswith("@") for text in deleted):
            return after[0]  # Its function has lost a decorator.
        inside = [statement for statement in before if statement.function and statement.function.col_offset < column]
        if not inside:
            return Statement(line, line, (LOADED,), Depth.LOADING)
        # Only a neighbour in the same block shows that the block was entered.
        near = [statement for statement in inside if statement.column >= column]
        near += [statement for statement in after if statement.column == column]
        probes = tuple(probe for statement in near or inside for probe in statement.probes)
        return inside[0]._replace(first=line, last=line, probes=probes)

    def _add_block(self, parent: ast.AST, outer: Statement) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.match_case):
                self._add_block(node, outer)
            elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
                self._add_block(ast.Module(node.orelse, []), outer)
            elif isinstance(node, ast.stmt | ast.ExceptHandler) and not _is_inert(node, outer.function):
                statement = _statement(node, outer)
                self._all.append(statement)
                self._branches |= _branches(node, statement) if statement.probes else {}
                is_main = isinstance(node, ast.If) and "__name__ == '__main__'" in ast.unparse(node.test)
                self._add_block(node, statement._replace(depth=Depth.CALL) if is_main else statement)


def has_same_code(first: ast.Module, second: ast.Module) -> bool:
    """Whether two versions of a file differ only in layout and comments."""
    try:
        return ast.dump(first) == ast.dump(second)
    except RecursionError:
        return False


def _statement(node: ast.stmt | ast.ExceptHandler, outer: Statement) -> Statement:
    first, last = _own_lines(node)
    function, depth, probes = outer.function, outer.depth, tuple(range(first, last + 1))
    if isinstance(node, Function) and not all(map(_is_inert, node.body)):
        is_compiled = any(_COMPILING.search(ast.unparse(decorator)) for decorator in node.decorator_list)
        function, depth, probes = node, Depth.CALL, () if is_compiled else _entry_probes(node)
    elif function and (first == function.lineno or isinstance(node, ast.Global | ast.Nonlocal)):
        probes = _entry_probes(function)  # It has no line of its own that runs.
    elif isinstance(node, ast.Import | ast.ImportFrom) and depth is Depth.LOADING:
        depth = Depth.IMPORT
    return Statement(first, last, probes if outer.probes else (), depth, node.col_offset, function)


def _entry_probes(function: Function) -> tuple[int, ...]:
    """Returns the probes that show a function's body to have started."""
    body = [
        node for node in function.body if not (_is_inert(node, function) or isinstance(node, ast.Global | ast.Nonlocal))
    ]
    is_lazy = isinstance(function, ast.AsyncFunctionDef) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function)
    )
    # Closing a generator that was never started looks like a call.
    if is_lazy and body and body[0].lineno > function.lineno:
        first, last = _own_lines(body[0])
        return tuple(range(first, last + 1))
    return (-_own_lines(function)[0],)


def _branches(node: ast.AST, statement: Statement) -> dict[int, Statement]:
    """Returns, by line, the innermost part of a statement that need not run when the statement does."""
    found: dict[int, Statement] = {}
    for part in _optional_parts(node):
        first, last = part.lineno, part.end_lineno or part.lineno
        branch = statement._replace(first=first, last=last, probes=tuple(range(first, last + 1)))
        if isinstance(part, ast.Lambda) and (statement.depth is not Depth.CALL or first > statement.first):
            branch = branch._replace(probes=(-first,), depth=Depth.CALL)
        elif first == statement.first or statement.probes[0] != statement.first or statement.function is node:
            continue  # A line cannot tell the part from the whole.
        found |= dict.fromkeys(range(first, last + 1), branch)
    return found


def _optional_parts(node: ast.AST) -> Iterator[ast.expr]:
    """Yields the expressions of one statement that may be passed over, the outer ones first."""
    waiting = [node]
    for parent in waiting:
        waiting += (
            child for child in ast.iter_child_nodes(parent) if not isinstance(child, ast.stmt | ast.ExceptHandler)
        )
        match parent:
            case ast.Lambda():
                yield parent
            case ast.IfExp():
                yield from (parent.body, parent.orelse)
            case ast.BoolOp():
                yield from parent.values[1:]
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                yield parent.elt
            case ast.DictComp():
                yield parent.value


def _own_lines(node: ast.stmt | ast.ExceptHandler) -> tuple[int, int]:
    """Returns the first and the last line of a statement, with its decorators and without the blocks under it."""
    if isinstance(node, ast.Match):
        return node.lineno, node.subject.end_lineno or node.lineno
    if body := getattr(node, "body", None):
        return _first_line(node), max(_first_line(body[0]) - 1, node.lineno)
    return node.lineno, node.end_lineno or node.lineno


def _first_line(node: ast.stmt | ast.ExceptHandler) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _is_inert(node: ast.AST, function: Function | None = None) -> bool:
    """Whether a statement compiles to nothing, as a docstring, `...` and a local's bare annotation do."""
    if function and isinstance(node, ast.AnnAssign):
        return node.value is None
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
