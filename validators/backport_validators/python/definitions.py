"""Finds the names that a change takes out of a module or gives other parameters, and the files that use them."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename
from typing import NamedTuple

from backport_validators.python.parsing import parse_module
from backport_validators.system.git_trees import Change


class Signature(NamedTuple):
    """A function's parameters, or a class's fields. Anything else has none."""

    positional: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()
    result: tuple[str, ...] = ()  # its "async def", and the tuple that it says it returns

    def takes_calls_of(self, old: "Signature") -> bool:
        """Returns whether every call that `old` accepts is still accepted, though perhaps with another meaning."""
        # A new optional parameter may stand between others, unless a call could name it already or it displaces a
        # required one. A field in the middle of a project's configuration would otherwise have most files checked.
        known = tuple(name for name in self.positional if name in old.names or "**" in old.names)
        moved = {name for name, now in zip(old.positional, self.positional, strict=False) if name != now}
        in_order = known[: len(old.positional)] == old.positional and moved.isdisjoint(self.required)
        return in_order and old.names <= self.names and self.required <= old.required and self.result == old.result


def definitions(source: bytes) -> dict[str, Signature] | None:
    """Returns what a module defines or imports, by names such as "Cart.total", or None if it cannot be parsed."""
    module = parse_module(source)
    return dict(_defined_in(module, "")) if module else None


def changed_names(change: Change) -> dict[str, set[str]]:
    """Returns each name that old code may no longer be able to use, with the module or class that had it."""
    edited = (path for path, old in change.written.items() if old == path)
    paths = [path for path in (*edited, *change.removed) if path.endswith(".py")]
    heads = change.head.read(paths)
    changed = defaultdict(set)
    for path, content in change.base.read(paths).items():
        before, after = definitions(content), definitions(heads.get(path, b""))
        if before is None or after is None:
            continue
        module = basename(path.removesuffix(".py").removesuffix("/__init__"))
        for name, signature in before.items():
            if name not in after or not after[name].takes_calls_of(signature):
                owner, last = f"{module}.{name.removesuffix('.__init__').removesuffix('.__call__')}".split(".")[-2:]
                changed[last].add(owner)
    return dict(changed)


def files_using(change: Change, names: dict[str, set[str]]) -> list[str]:
    """Returns head's Python files that mention one of `names`. Those that mention its owner too come first."""
    users = change.head.grep(names, "*.py")
    near = set(change.head.grep({owner for owners in names.values() for owner in owners}, "*.py")) if users else set()
    return sorted(users, key=lambda path: path not in near)


def _defined_in(scope: ast.AST, prefix: str) -> Iterator[tuple[str, Signature]]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield prefix + node.name, _signature(node)
            own = (each for each in _assigned_attributes(node) if ast.unparse(each.value) == "self") if prefix else ()
            yield from ((prefix + each.attr, Signature()) for each in own)
        elif isinstance(node, ast.ClassDef):
            yield prefix + node.name, _fields(node)
            yield from _defined_in(node, f"{prefix}{node.name}.")
        elif isinstance(node, ast.alias):
            yield prefix + (node.asname or node.name.partition(".")[0]), Signature()
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield prefix + node.id, Signature()
        elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple):
            yield from _defined_in(node, prefix)


def _assigned_attributes(function: ast.AST) -> Iterator[ast.Attribute]:
    """Yields the attributes that statements assign to. It skips all other expressions, which are most of the tree."""
    waiting = [function]
    for node in waiting:
        if not isinstance(node, ast.expr) or isinstance(getattr(node, "ctx", None), ast.Store):
            if isinstance(node, ast.Attribute):
                yield node
            waiting += ast.iter_child_nodes(node)


def _signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Signature:
    arguments, returns = function.args, ast.unparse(function.returns) if function.returns else ""
    result = [f"async def {function.name}("] if isinstance(function, ast.AsyncFunctionDef) else []
    result += [returns] if returns.lower().startswith("tuple[") else []
    positional = tuple(argument.arg for argument in (*arguments.posonlyargs, *arguments.args))
    keywords = dict(zip((argument.arg for argument in arguments.kwonlyargs), arguments.kw_defaults, strict=True))
    required = [*positional[: len(positional) - len(arguments.defaults)], *(k for k in keywords if not keywords[k])]
    stars = (star for star, there in (("*", arguments.vararg), ("**", arguments.kwarg)) if there)
    return Signature(positional, frozenset({*positional, *keywords, *stars}), frozenset(required), tuple(result))


def _fields(node: ast.ClassDef) -> Signature:
    fields = {ast.unparse(each.target): each.value for each in node.body if isinstance(each, ast.AnnAssign)}
    return Signature(tuple(fields), frozenset(fields), frozenset(name for name in fields if _is_required(fields[name])))


def _is_required(value: ast.expr | None) -> bool:
    """Returns whether a field with this value has no default, as with a plain `field(repr=False)`."""
    if isinstance(value, ast.Call) and ast.unparse(value.func) in ("field", "dataclasses.field"):
        return all(each.arg not in ("default", "default_factory", "factory", None) for each in value.keywords)
    return value is None
