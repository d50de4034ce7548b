"""Splits a module's functions and classes into what runs on import and what runs only when it is called."""

import ast
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from backport_validators.python.parsing import parse_module, parse_quietly
from backport_validators.selection.scanning.lexer import tokens

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
_PLAIN_DECORATORS = {"property", "staticmethod", "classmethod"}


class Body(NamedTuple):
    lines: range  # with its decorators
    constructs: bool  # What it makes may outlive the test that ran it.
    may_be_compiled: bool  # Something takes the function as a value, and may run it without calling it.


class Module:
    """A parsed module. Its methods return None where more than bodies is concerned, or where that cannot be told."""

    def __init__(self, source: bytes) -> None:
        tree = parse_module(source)
        self._source, self._is_read, self._tree = source, tree is not None, tree or ast.Module([], [])
        self._definitions: dict[str, list[Definition]] = defaultdict(list)
        self._imports: dict[str, list[tuple[str, object, bool]]] = defaultdict(list)
        for node in _at_top(self._tree):
            if isinstance(node, Definition):
                self._definitions[node.name].append(node)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                origin = (node.level, node.module) if isinstance(node, ast.ImportFrom) else None
                for alias in node.names:
                    name = alias.asname or alias.name.partition(".")[0]
                    self._imports[name].append((alias.name, origin, node in self._tree.body))
        self._used_on_import = _names(node for node in _on_import(self._tree) if not isinstance(node, ast.Constant))

    def bodies(self, name: str) -> list[Body]:
        """Returns the bodies of all functions that are defined under this name."""
        return [self._body(function) for node in self._definitions.get(name, ()) for function in _functions(node)]

    def users(self, name: str, used: str | None) -> list[Body] | None:
        """Returns the functions in a definition that mention `used`, which is None if it is not known."""
        if not (definition := self._only(name)):
            return None
        if isinstance(definition, Function) and _is_plain(definition):
            return [self._body(definition)]
        aliases = {alias for alias, origins in self._imports.items() if any(origin[0] == used for origin in origins)}
        wanted = {used, *aliases}
        if not used or wanted & _names(_on_import(definition, plain=False)):
            return None
        return [self._body(node) for node in _functions(definition) if wanted & _names(ast.walk(node))] or None

    def edited(self, name: str, later: "Module") -> list[Body] | None:
        """Returns the functions in a definition whose bodies differ in the later module."""
        old, new = self._only(name), later._only(name)
        if not (old and new):
            return None
        imported = {*self._imports, *later._imports}
        rebound = {alias for alias in imported if self._imports.get(alias) != later._imports.get(alias)}
        changed = _edited(old, new)
        if changed is None or rebound & {"*", *_names(_on_import(new, plain=False))}:
            return None
        changed += [function for function in _functions(old) if rebound & _names(ast.walk(function))]
        return list(map(self._body, changed)) or None

    def imports_like(self, later: "Module") -> bool:
        """Tells whether only bodies differ, so that the later module cannot fail on import where this one did not."""
        pairs = zip_longest(self._tree.body, later._tree.body, fillvalue=ast.Pass())
        compiles = self._is_read and parse_quietly(partial(compile, dont_inherit=True), later._source) is not None
        return compiles and all(_edited(old, new) is not None for old, new in pairs)

    def _only(self, name: str) -> Definition | None:
        found = self._definitions.get(name, [])
        return found[0] if len(found) == 1 and found[0] in self._tree.body else None

    def _body(self, function: Function) -> Body:
        first = min(node.lineno for node in (function, *function.decorator_list))
        may_be_compiled = not _is_plain(function) or function.name in self._used_on_import
        return Body(range(first, (function.end_lineno or first) + 1), function.name in _CONSTRUCTORS, may_be_compiled)


def _edited(old: ast.stmt, new: ast.stmt) -> list[Function] | None:
    if isinstance(old, Function) and isinstance(new, Function):
        if not _same(_header(old), _header(new)):
            return None
        return [] if _same(old, new) else [old]
    if not (isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef)):
        return [] if _same(old, new) else None
    if len(old.body) != len(new.body) or not _same(_with_body(old, []), _with_body(new, [])):
        return None
    parts = list(map(_edited, old.body, new.body))
    return None if None in parts else [function for part in parts for function in part or ()]


def _header(function: Function) -> ast.AST:
    """Returns all that can be seen of a function without running it."""
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
    return _with_body(function, [ast.Expr(ast.Constant(f"{is_generator} {ast.get_docstring(function)}"))])


def _with_body(node: Definition, body: list[ast.stmt]) -> ast.AST:
    other = copy.copy(node)
    other.body = body
    return other


def _same(one: ast.AST, other: ast.AST) -> bool:
    return ast.dump(one) == ast.dump(other)


def _is_plain(function: Function) -> bool:
    return all(isinstance(node, ast.Name) and node.id in _PLAIN_DECORATORS for node in function.decorator_list)


def _functions(definition: ast.AST) -> list[Function]:
    return [node for node in _on_import(definition) if isinstance(node, Function)]


def _at_top(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the statements outside all definitions, and the definitions themselves."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, Definition | ast.expr):
            yield from _at_top(child)


def _on_import(node: ast.AST, *, plain: bool = True) -> Iterator[ast.AST]:
    """Yields the nodes that run on import. Without `plain`, it leaves out signatures that matter only in a call."""
    yield node
    if isinstance(node, Function) and not plain and _is_plain(node):
        return
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, Function) and isinstance(child, ast.stmt)):
            yield from _on_import(child, plain=plain)


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    """Returns the names in the nodes, and the words of their strings, which may be annotations or dotted names."""
    found = set()
    for node in nodes:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                found.add(name)
            case ast.alias(name=str(text)) | ast.ImportFrom(module=str(text)) | ast.Constant(value=str(text)):
                found.update(tokens(text.replace(".", " ")))
    return found
