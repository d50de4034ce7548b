"""Reads a commit's modules as they are needed, and follows a name to its definition."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from posixpath import dirname, join
from typing import NamedTuple

from backport_validators.python.imports import absolute_name
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Tree

Function = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_MOST_STEPS = 8  # Names may refer to each other in a circle.


class Definition(NamedTuple):
    module: "Module"
    node: ast.AST


class Modules:
    def __init__(self, tree: Tree) -> None:
        self.layout = Layout(tree)
        self._read: dict[str, Module] = {}

    def read(self, paths: Iterable[str]) -> list["Module"]:
        paths = sorted(paths)
        for path, source in self.layout.tree.read(path for path in paths if path not in self._read).items():
            self._read[path] = Module(self, path, source)
        return [self._read[path] for path in paths if path in self._read]

    def imported(self, name: str, roots: Iterable[str]) -> Definition | None:
        stems = [join(root, *name.split(".")) for root in roots]
        found = self.read(path for stem in stems for path in (f"{stem}.py", f"{stem}/__init__.py"))
        return Definition(found[0], found[0].syntax) if found and found[0].syntax else None


class Module:
    def __init__(self, modules: Modules, path: str, source: bytes) -> None:
        self._modules = modules
        self.path = path
        self.source = source

    @cached_property
    def syntax(self) -> ast.Module | None:
        return parse_module(self.source)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        nodes = ast.walk(self.syntax) if self.syntax else ()
        return {child: node for node in nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def calls(self) -> list[ast.Call]:
        return sorted((node for node in self.parents if isinstance(node, ast.Call)), key=lambda call: call.lineno)

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            yield (node := self.parents[node])

    def place(self, node: ast.AST) -> str:
        """Returns the names of the classes and functions around a node, and of the variable that it is put in."""
        holders = (outer.targets[0] if isinstance(outer, ast.Assign) else outer for outer in self.around(node))
        names = [getattr(holder, "name", None) or getattr(holder, "id", None) for holder in holders]
        return ".".join(filter(None, reversed(names)))

    def follow(self, node: ast.AST, steps: int = _MOST_STEPS) -> Definition:
        """Returns what a name or an attribute stands for. Anything else, or what cannot be told, stands for itself."""
        found = None
        if steps and isinstance(node, ast.Name):
            scopes = (outer for outer in self.around(node) if node.id in self.bindings.get(outer, ()))
            found = (scope := next(scopes, None)) and self._member(scope, node.id, steps - 1, node)
        elif steps and isinstance(node, ast.Attribute):
            module, holder = self.follow(node.value, steps - 1)
            if getattr(holder, "arg", None) in ("self", "cls"):
                holder = next((outer for outer in module.around(holder) if isinstance(outer, ast.ClassDef)), holder)
            if isinstance(holder, ast.Module | ast.ClassDef):
                found = module._member(holder, node.attr, steps - 1)
            elif node.attr == "value" and isinstance(holder, ast.Constant):  # of an enum's member
                found = Definition(module, holder)
        return found or Definition(self, node)

    @cached_property
    def bindings(self) -> dict[ast.AST, dict[str, list[ast.AST]]]:
        """Lists for each scope what its names are bound to. `self.x` belongs to the class."""
        bindings: dict[ast.AST, dict[str, list[ast.AST]]] = defaultdict(lambda: defaultdict(list))
        for node in self.parents:
            for name, value in _bound_by(node):
                kinds = ast.ClassDef if name.startswith("self.") else _SCOPES
                if scope := next((outer for outer in self.around(node) if isinstance(outer, kinds)), None):
                    bindings[scope][name.removeprefix("self.")].append(value)
        return bindings

    def _member(self, scope: ast.AST, name: str, steps: int, use: ast.Name | None = None) -> Definition | None:
        values = sorted(self.bindings.get(scope, {}).get(name, ()), key=_end)
        if not values:
            return None
        earlier = [value for value in values if use and _end(value) < use.lineno]
        value = (earlier or values)[-1]
        return self._imported(value, steps) if isinstance(value, ast.alias) else self.follow(value, steps)

    def _imported(self, alias: ast.alias, steps: int) -> Definition | None:
        statement, roots = self.parents[alias], self._modules.layout.roots_for(self.path)
        if not isinstance(statement, ast.ImportFrom):
            return self._modules.imported(alias.name, roots) if alias.asname or "." not in alias.name else None
        origin = absolute_name("." * statement.level + (statement.module or ""), dirname(self.path).replace("/", "."))
        roots = [""] if statement.level else roots
        if submodule := self._modules.imported(f"{origin}.{alias.name}", roots):
            return submodule
        holder = self._modules.imported(origin, roots)
        return holder.module._member(holder.node, alias.name, steps - 1) if holder and steps > 0 else None


def called(node: ast.AST) -> str:
    """Returns the last name of what a node calls, such as "option" for `click.option(...)`."""
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def last_name(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def argument(call: ast.Call, keyword: str, position: int | None = None) -> ast.expr | None:
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((given.value for given in call.keywords if given.arg == keyword), None)


def _end(node: ast.AST) -> int:
    return getattr(node, "end_lineno", 0)


def _bound_by(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    match node:
        case ast.Assign(targets=[target, *_], value=value) | ast.AnnAssign(target=target, value=ast.expr() as value):
            if isinstance(target, ast.Name | ast.Attribute):
                yield ast.unparse(target), value
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            yield node.name, node
        case ast.arg():
            yield node.arg, node
        case ast.alias():
            yield node.asname or node.name, node
