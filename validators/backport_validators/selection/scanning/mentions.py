"""Collects the names, strings and imports in a piece of Python's syntax tree."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from backport_validators.python.imports import Import

Function = ast.FunctionDef | ast.AsyncFunctionDef
LOADERS = ("import_module", "__import__", "importorskip", "run_module")
_BY_NAME = frozenset({"getattr", "setattr", "hasattr", "delattr", "object"})  # The last is mock's `patch.object`.
_WITHOUT_NAMES = ("ctx", "op", "ops", "type_comment", "type_ignores")
_FIELDS = {
    kind: [field for field in kind._fields if field not in _WITHOUT_NAMES]
    for kind in vars(ast).values()
    if isinstance(kind, type) and issubclass(kind, ast.AST)
}
ALTERS = re.compile(r"\.(?:add|append|connect|extend|insert|patch|set|subscribe|update|\w*register)(?:_\w+|default)?$")


def dotted(node: ast.AST | None) -> str:
    """Returns `a.b.c` for that expression, also with calls and subscripts behind it, and otherwise ""."""
    if isinstance(node, ast.Attribute):
        start = dotted(node.value)
        return f"{start}.{node.attr}" if start and isinstance(node.value, ast.Name | ast.Attribute) else start
    if isinstance(node, ast.Call | ast.Subscript):
        return dotted(node.func if isinstance(node, ast.Call) else node.value)
    return node.id if isinstance(node, ast.Name) else ""


def string_in(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def is_own_module(node: ast.AST) -> bool:
    """Tells `sys.modules[__name__]`."""
    return isinstance(node, ast.Subscript) and dotted(node).endswith("modules") and dotted(node.slice) == "__name__"


class Mentions:
    """What some nodes mention. Unless `reads_annotations`, an annotation counts only where a library may act on it."""

    def __init__(self, nodes: Iterable[ast.AST | None], *, reads_annotations: bool = True) -> None:
        self.names: set[str] = set()  # with their attributes, as in `a.b.c`
        self.attributes: set[str] = set()
        self.strings: set[str] = set()  # An f-string has `{}` for each field.
        self.calls: list[ast.Call] = []
        self.imports: list[Import] = []
        self.stores: list[str] = []  # the objects that it assigns into, and its global variables
        self.parameters: set[str] = set()
        self.annotations: list[ast.AST | None] = []
        self.reads_own_names = False
        self._waiting: list[Any] = list(nodes)
        self._types = self._waiting if reads_annotations else self.annotations
        self._walk()

    def _walk(self) -> None:
        # Selection spends its time here, and `ast.NodeVisitor` takes three times as long.
        waiting, names = self._waiting, self.names
        while waiting:
            node = waiting.pop()
            kind = type(node)
            if kind is ast.Name:
                names.add(node.id)
            elif kind is ast.Constant:
                if type(node.value) is str:
                    self.strings.add(node.value)
            elif kind is ast.Attribute:
                self._attribute(node)
            elif kind not in _SPECIAL or _SPECIAL[kind](self, node):
                for field in _FIELDS.get(kind, ()):
                    child = getattr(node, field)
                    if type(child) is list:
                        waiting += child
                    else:
                        waiting.append(child)

    def _attribute(self, node: ast.Attribute) -> None:
        parts, start = [node.attr], node.value
        while type(start) is ast.Attribute:
            parts.append(start.attr)
            start = start.value
        self.attributes.update(parts)
        if type(start) is not ast.Name:
            self._waiting.append(start)
            return
        name = ".".join([start.id, *reversed(parts)])
        self.names.add(name)
        if type(node.ctx) is not ast.Load:
            self.stores.append(name)

    # Each of the following returns whether the node's children are still to be walked.

    def _call(self, node: ast.Call) -> bool:
        self.calls.append(node)
        callee, arguments = getattr(node.func, "id", None) or getattr(node.func, "attr", ""), node.args
        if callee in _BY_NAME and len(arguments) > 1:
            name = string_in(arguments[1])
            if name and name.isidentifier():
                named = ast.Attribute(arguments[0], name, ast.Load())
                self._waiting += [named, node.func, *arguments[1:], *node.keywords]
                return False
            if callee == "setattr" and is_own_module(arguments[0]):
                self._waiting += arguments[1:]
                return False
        elif callee.endswith("ogger") and arguments and string_in(arguments[0]):  # A logger's name loads no module.
            self._waiting += [node.func, *arguments[1:], *node.keywords]
            return False
        elif callee in ("eval", "exec", "globals") and type(node.func) is ast.Name:
            self.reads_own_names = True
        return True

    def _subscript(self, node: ast.Subscript) -> bool:
        is_stored = type(node.ctx) is not ast.Load
        if type(node.value) is ast.Call and dotted(node.value) == "globals":
            name = string_in(node.slice)
            self.names.update([name] if name else ())
            self._waiting.append(node.slice)
            return not (name or is_stored)
        if is_stored:
            self.stores.append(dotted(node))
        elif type(node.slice) is ast.Name and is_own_module(node):
            self.reads_own_names = True
        return True

    def _function(self, node: Function) -> bool:
        given = node.args
        parameters = [*given.posonlyargs, *given.args, *given.kwonlyargs, *filter(None, [given.vararg, given.kwarg])]
        self.parameters.update(parameter.arg for parameter in parameters)
        is_method = bool(parameters) and parameters[0].arg in ("self", "cls")
        types = self._waiting if node.decorator_list and not is_method else self._types
        types += [node.returns, *(parameter.annotation for parameter in parameters)]
        self._waiting += [*node.decorator_list, *given.defaults, *given.kw_defaults, *node.body]
        return False

    def _class(self, node: ast.ClassDef) -> bool:
        self._waiting += [field.annotation for field in node.body if isinstance(field, ast.AnnAssign)]
        return True

    def _annotated(self, node: ast.AnnAssign) -> bool:
        self._types.append(node.annotation)
        self._waiting += [node.target, node.value]
        return False

    def _formatted(self, node: ast.JoinedStr) -> bool:
        self.strings.add("".join(string_in(part) or "{}" for part in node.values))
        self._waiting += [part for part in node.values if isinstance(part, ast.FormattedValue)]
        return False

    def _expression(self, node: ast.Expr) -> bool:
        return type(node.value) is not ast.Constant  # A docstring uses nothing.

    def _import(self, node: Import) -> bool:
        self.imports.append(node)
        return False

    def _global(self, node: ast.Global) -> bool:
        self.stores += node.names
        return False


_SPECIAL: dict[type, Any] = {
    ast.Call: Mentions._call,
    ast.Subscript: Mentions._subscript,
    ast.FunctionDef: Mentions._function,
    ast.AsyncFunctionDef: Mentions._function,
    ast.ClassDef: Mentions._class,
    ast.AnnAssign: Mentions._annotated,
    ast.JoinedStr: Mentions._formatted,
    ast.Expr: Mentions._expression,
    ast.Import: Mentions._import,
    ast.ImportFrom: Mentions._import,
    ast.Global: Mentions._global,
}
