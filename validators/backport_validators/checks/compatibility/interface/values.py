"""Works out names, defaults and choices from source code, without running it."""

import ast
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from backport_evidence.text import shorten
from backport_validators.checks.compatibility.interface.modules import Module, called, last_name

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
}
# These calls pass on what their first argument holds.
_WRAPPERS = ("list", "tuple", "set", "frozenset", "sorted", "str", "int", "float", "Path", "Choice", "get_args")


class Value(NamedTuple):
    shown: str
    meaning: tuple[object, ...]  # the constants in it. They stay the same if code is only renamed or reformatted.


class _UnknownError(Exception):
    """Only running the code would tell."""


def constant(value: object) -> Value:
    return Value(shorten(repr(value)), tuple(map(_meaning, value if isinstance(value, list) else [value])))


def value_of(module: Module, node: ast.AST) -> Value:
    with suppress(_UnknownError):
        return constant(_literal(module, node))
    module, node = module.follow(node)
    meaning: list[object] = []
    for part in ast.walk(node) if isinstance(node, ast.expr) else ():
        if isinstance(part, ast.Constant | ast.Name | ast.Attribute):
            try:
                meaning += constant(_literal(module, part)).meaning
            except _UnknownError:
                meaning += [part.attr] if isinstance(part, ast.Attribute) and part.attr.isupper() else []
    shown = ast.unparse(node) if isinstance(node, ast.expr) else getattr(node, "name", None) or getattr(node, "arg", "")
    return Value(shorten(str(shown)), tuple(meaning))


def literal(module: Module, node: ast.AST | None) -> Any:
    """Returns an expression's value, or None if it is not known. Any collection becomes a list."""
    with suppress(_UnknownError):
        return _literal(module, node) if node else None
    return None


def texts(module: Module, *nodes: ast.AST | None) -> list[str]:
    """Returns the strings that the expressions are, or hold."""
    values = [literal(module, node) for node in nodes]
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, str)]


def choices_of(module: Module, node: ast.AST | None) -> frozenset[str] | None:
    if node is None:
        return frozenset()
    module, node = module.follow(node)
    while isinstance(node, ast.Call) and called(node) in (*_WRAPPERS, "keys"):
        module, node = module.follow(node.args[0] if node.args else getattr(node.func, "value", node.func))
    values = [literal(module, key) for key in node.keys] if isinstance(node, ast.Dict) else literal(module, node)
    return frozenset(map(str, values)) if isinstance(values, list) else None


def _meaning(value: object) -> object:
    """On a command line or in a variable, 8000, 8000.0 and "8000" are the same."""
    with suppress(ValueError, OverflowError):
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            return repr(float(value))
    return repr(value)


def _literal(module: Module, node: ast.AST) -> Any:
    try:
        return _evaluate(*module.follow(node))
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise _UnknownError from error


def _evaluate(module: Module, node: ast.AST) -> Any:
    match node:
        case ast.JoinedStr(values=parts):
            return "".join(str(_literal(module, part)) for part in parts)
        case ast.FormattedValue(value=inner) | ast.Starred(value=inner):
            return _literal(module, inner)
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            values = [(item, _literal(module, item)) for item in items]
            return [each for item, value in values for each in (value if isinstance(item, ast.Starred) else [value])]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_literal(module, left), _literal(module, right))
        case ast.Call(args=[inner]) if called(node) in _WRAPPERS:
            return _literal(module, inner)
        case ast.Call(args=limits) if called(node) == "range":
            return list(range(*(_literal(module, limit) for limit in limits))[:100_000])
        case ast.Subscript(value=kind, slice=inner) if last_name(kind) == "Literal":
            return _literal(module, inner if isinstance(inner, ast.Tuple) else ast.List([inner]))
        case ast.ClassDef(bases=bases, body=body) if any(last_name(base).endswith("Enum") for base in bases):
            return [_literal(module, member.value) for member in body if isinstance(member, ast.Assign)]
        case ast.ListComp(ast.Attribute(attr="value"), [ast.comprehension(iter=members, ifs=[])]):
            return _literal(module, members)
    return ast.literal_eval(node)  # It raises ValueError for any other node.
