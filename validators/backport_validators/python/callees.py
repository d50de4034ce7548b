"""Names the function that an error is about. ty does not for a dataclass, or for the use of a call's result."""

import ast
from collections.abc import Iterator

from backport_validators.python.parsing import parse_module


class Callees:
    """What a module calls, by the line and column at which a piece of each call ends. Both count from 1."""

    def __init__(self, source: bytes) -> None:
        module, lines = parse_module(source), source.splitlines()
        self.by_call: dict[tuple[int, int], str] = {}
        self.by_argument: dict[tuple[int, int], str] = {}
        for table, piece, call in self._pieces(module) if module else ():
            line = piece.end_lineno or 1
            column = len(lines[line - 1][: piece.end_col_offset].decode()) + 1
            table[line, column] = ast.unparse(call.func)

    def _pieces(self, module: ast.Module) -> Iterator[tuple[dict[tuple[int, int], str], ast.expr, ast.Call]]:
        for node in ast.walk(module):
            match node:
                case ast.Call(args=positional, keywords=keywords):
                    yield self.by_call, node, node
                    yield from ((self.by_argument, each, node) for each in (*positional, *(k.value for k in keywords)))
                case ast.Assign([ast.Tuple() as targets], ast.Call() as call):
                    yield self.by_call, targets, call
