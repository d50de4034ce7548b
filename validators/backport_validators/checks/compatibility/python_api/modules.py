"""Loads a commit's modules into griffe as they are asked for. To load all of a large project takes many seconds."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import decode_source
from pathlib import Path
from posixpath import dirname
from typing import Any

import griffe

from backport_validators.python.project_layout import Layout
from backport_validators.system.git import to_text

Member = griffe.Object | griffe.Alias
UNRESOLVED = (KeyError, griffe.AliasResolutionError, griffe.CyclicAliasError)
_DEFINED = re.compile(r"^(?:class|def|async def) (\w+)", re.MULTILINE)


class Modules(griffe.ModulesCollection):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.unreadable: dict[str, str] = {}  # the files that were asked for and cannot be loaded, with the reason
        sources = (path for path, entry in layout.tree.files.items() if path.endswith(".py") and entry.is_file)
        self.names = {path: self._name_of(path) for path in sources if layout.is_shipped(path)}
        self._files = {name: path for path, name in self.names.items()}
        self._known = {name.rsplit(".", up)[0] for name in self._files for up in range(name.count(".") + 1)}
        self._loaded: dict[str, griffe.Module] = {}
        self._lines = griffe.LinesCollection()
        self._loader = griffe.GriffeLoader(modules_collection=self, allow_inspection=False)

    def __contains__(self, name: Any) -> bool:
        return name in self._known

    def get_member(self, key: str | Sequence[str]) -> Any:
        """Looks a dotted name up in the innermost module that it names. griffe resolves every alias through this."""
        parts = key.split(".") if isinstance(key, str) else list(key)
        for length in range(len(parts), 0, -1):
            if module := self.module(".".join(parts[:length])):
                return module.get_member(parts[length:]) if parts[length:] else module
        raise KeyError(key)

    def module(self, name: str) -> griffe.Module | None:
        if name in self._known and name not in self._loaded:
            parent = self.module(name.rpartition(".")[0])
            if name not in self._loaded:  # The parent's `import *` may have loaded it.
                self._loaded[name] = module = self._visit(name, parent)
                if module.exports is not None:
                    module.exports = [name for each in module.exports for name in self._exported(each)]
                self._loader.expand_wildcards(module, external=False)
                if module.is_init_module and "__getattr__" in module.members:
                    self._add_lazy_exports(module)
        return self._loaded.get(name)

    def member(self, module: str, name: str) -> Member | None:
        """Returns what `from module import name` gives, which may be an alias."""
        found = self.module(module)
        return found.members.get(name) or self.module(f"{module}.{name}") if found else None

    def _add_lazy_exports(self, package: griffe.Module) -> None:
        """Links each name that `__all__` lists and `__getattr__` serves to its only definition in the package."""
        lazy = {name for name in package.exports or () if isinstance(name, str)} - package.members.keys()
        tree, homes = self.layout.tree, defaultdict(list)
        paths = tree.grep(lazy, f"{dirname(str(package.filepath))}/*.py")
        for path, content in tree.read(path for path in paths if path in self.names).items():
            for name in lazy.intersection(_DEFINED.findall(to_text(content))):
                homes[name].append(self.names[path])
        for name, (home, *others) in homes.items():
            if not others:
                package.members[name] = griffe.Alias(name, f"{home}.{name}", parent=package)

    def _exported(self, entry: str | griffe.ExprName) -> list[str | griffe.ExprName]:
        """Expands `other.__all__` in an `__all__`. griffe's own method would load all that the module imports."""
        if isinstance(entry, str):
            return [entry]
        other = self.module(entry.canonical_path.rpartition(".")[0])
        return other.exports or [] if other else []

    def _visit(self, name: str, parent: griffe.Module | None) -> griffe.Module:
        path = self._files.get(name, f"{name.replace('.', '/')}/__init__.py")

        def visit(code: str) -> griffe.Module:
            self._lines[Path(path)] = code.split("\n")
            last = name.rpartition(".")[2]
            return griffe.visit(
                last, Path(path), code, parent=parent, lines_collection=self._lines, modules_collection=self
            )

        try:
            with warnings.catch_warnings(action="ignore"):
                return visit(decode_source(self.layout.tree.read([path]).get(path, b"")))
        except (SyntaxError, ValueError, RecursionError) as error:
            self.unreadable[path] = str(error)
            return visit("")

    def _name_of(self, path: str) -> str:
        roots = [root for root in self.layout.roots if root and path.startswith(f"{root}/")]
        root = roots[0] if roots else dirname(self.layout.top_package(path) or "")
        return path[len(root) :].lstrip("/").removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def target_of(member: Member) -> griffe.Object | None:
    """Returns what an alias stands for, or None if that is outside the project."""
    try:
        return member.final_target if isinstance(member, griffe.Alias) else member
    except UNRESOLVED:
        return None
