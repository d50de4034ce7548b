"""The part of a change to a module that can matter only to code which runs certain functions."""

import ast
import builtins
import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import zip_longest
from typing import NamedTuple

from backport_validators.reach.lexing import tokens

Function = ast.FunctionDef | ast.AsyncFunctionDef
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_PLAIN_DECORATORS = {"property", "staticmethod", "classmethod"}


class Body(NamedTuple):
    name: str
    lines: range  # in the older text, with its decorators
    may_be_compiled: bool  # Something takes the function as a value, and may run it without calling it.


class Edits(NamedTuple):
    bodies: dict[str, list[Body]]  # for each top-level name of which nothing else differs
    unused: set[str]  # new names that only edited functions bring into play, and imports that are no longer needed
    imports_alike: bool  # Only functions differ, so it cannot fail on import where it did not.


def edits(before: Mapping[str, bytes], after: Mapping[str, bytes]) -> dict[str, Edits]:
    """By path. A module that our Python cannot read is left out."""
    modules = {}
    for path in before.keys() & after.keys():
        with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings(action="ignore"):
            compile(after[path], path, "exec", dont_inherit=True)  # Some errors pass the parser.
            modules[path] = ast.parse(before[path]), ast.parse(after[path])
    wanted = _used(node for _, new in modules.values() for node in ast.walk(new))
    found = {}
    for path, (old, new) in modules.items():
        old_words, new_words = _words(before[path]), _words(after[path])
        # A new name may hide one that a star import brings.
        fresh = set() if "*" in _imports(new) else (new_words - old_words - set(dir(builtins))) & wanted
        inert = {name for node in new.body if _is_inert(node) for name in _bound(node)}
        unused = (fresh & inert) | (_imports(old).keys() - new_words - {"*"})
        pairs = zip_longest(old.body, new.body, fillvalue=ast.Pass())
        alike = all(_edited(one, other, set()) is not None for one, other in pairs)
        found[path] = Edits(dict(_bodies(old, new, fresh)), unused, alike)
    return found


def _bodies(old: ast.Module, new: ast.Module, fresh: set[str]) -> Iterator[tuple[str, list[Body]]]:
    taken = _used(_outside_bodies(old))
    old_imports, new_imports = _imports(old), _imports(new)
    rebound = {name for name in {*old_imports, *new_imports} - fresh if old_imports.get(name) != new_imports.get(name)}
    olds = {each.name: each for each in old.body if isinstance(each, _DEFINITIONS)}
    for each in new.body:
        if isinstance(each, _DEFINITIONS) and each.name in olds:
            found = _edited(olds[each.name], each, fresh)
            if found and rebound.isdisjoint(_used(ast.walk(each))):
                yield each.name, [_body(function, taken) for function in found]


def _edited(old: ast.stmt, new: ast.stmt, fresh: set[str]) -> list[Function] | None:
    """The functions of `old` that behave otherwise in `new`, or None if more than their bodies differs."""
    if isinstance(old, Function) and isinstance(new, Function):
        return ([] if _same(old, new) else [old]) if _same(_header(old), _header(new)) else None
    if not (isinstance(old, ast.ClassDef) and isinstance(new, ast.ClassDef)):
        return [] if _same(old, new) else None
    kept = [each for each in new.body if not _is_helper(each, fresh)]
    if len(kept) != len(old.body) or not _same(_with_body(old, []), _with_body(new, [])):
        return None
    parts = [_edited(one, other, fresh) for one, other in zip(old.body, kept, strict=True)]
    if None in parts:
        return None
    # A new method may still override one that the others inherit.
    others = [each for each in old.body if isinstance(each, Function)] if len(kept) < len(new.body) else []
    return [*others, *(function for part in parts for function in part or ())]


def _header(function: Function) -> ast.AST:
    """All that can be seen of a function without running it. Decorators and doctest read its docstring."""
    docstring = ast.get_docstring(function) or ""
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))
    shown = docstring if ">>>" in docstring or not _is_plain(function) else ""
    return _with_body(function, [ast.Expr(ast.Constant(f"{is_generator} {shown}"))])


def _with_body(node: Function | ast.ClassDef, body: list[ast.stmt]) -> ast.AST:
    other = copy.copy(node)
    other.body = body
    return other


def _same(one: ast.AST, other: ast.AST) -> bool:
    return ast.dump(one) == ast.dump(other)


def _body(function: Function, taken: set[str]) -> Body:
    first = min(each.lineno for each in (function, *function.decorator_list))
    lines = range(first, (function.end_lineno or first) + 1)
    return Body(function.name, lines, not _is_plain(function) or function.name in taken)


def _is_plain(function: Function) -> bool:
    return all(isinstance(each, ast.Name) and each.id in _PLAIN_DECORATORS for each in function.decorator_list)


def _is_helper(node: ast.stmt, fresh: set[str]) -> bool:
    is_new = isinstance(node, Function) and node.name in fresh
    return is_new and _is_inert(node) and all(name[0] == "_" and not name.endswith("__") for name in _bound(node))


def _is_inert(node: ast.stmt) -> bool:
    """What an import does beside binding its names is followed elsewhere."""
    if isinstance(node, Function) and not _is_plain(node):
        return False
    is_binding = isinstance(node, Function | ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign)
    return is_binding and not any(isinstance(each, ast.Call) for each in _outside_bodies(node))


def _bound(node: ast.stmt) -> list[str]:
    match node:
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return [each.asname or each.name.partition(".")[0] for each in names]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
    return [node.name] if isinstance(node, _DEFINITIONS) else []


def _imports(module: ast.Module) -> dict[str, list[object]]:
    """For each name, where it comes from, and whether without a condition."""
    found: dict[str, list[object]] = defaultdict(list)
    for node in _outside_bodies(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            origin = (node.level, node.module) if isinstance(node, ast.ImportFrom) else None
            for name, alias in zip(_bound(node), node.names, strict=True):
                found[name].append((origin, alias.name, node in module.body))
    return found


def _outside_bodies(node: ast.AST) -> Iterator[ast.AST]:
    """All that runs on import."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not (isinstance(node, Function) and isinstance(child, ast.stmt)):
            yield from _outside_bodies(child)


def _used(nodes: Iterable[ast.AST]) -> set[str]:
    read = (each for each in nodes if isinstance(each, ast.Name | ast.Attribute) and isinstance(each.ctx, ast.Load))
    return {each.id if isinstance(each, ast.Name) else each.attr for each in read}


def _words(source: bytes) -> set[str]:
    return set(tokens(source.decode(errors="replace").replace(".", " ")))
