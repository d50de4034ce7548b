"""Finds the statements that use a name. A file is outlined only when a question may concern it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from backport_validators.selection.module_graph import ModuleGraph, prefixes
from backport_validators.selection.scanning.module_summary import EVERY_NAME, Unit
from backport_validators.selection.scanning.statements import IMPORT_KINDS, StatementKind

_EXPOSING = re.compile(r"\.__(?:dict|path|file|name|all|spec)__.*")  # These lead to every name of a module.
_SOME_STATEMENT = Unit(StatementKind.FUNCTION, [], "", [], [])
USES = "uses"  # the verb of a use by name


class Use(NamedTuple):
    path: str
    unit: Unit | None  # None for a file as a whole
    verb: str = USES

    @property
    def is_import(self) -> bool:
        return self.unit is not None and self.unit.kind in IMPORT_KINDS


class ReverseIndex:
    """Indexes uses. `is_leaf` tells the test files that nothing else names, which need no outline once chosen."""

    def __init__(self, modules: ModuleGraph, is_leaf: Callable[[str], bool]) -> None:
        self._modules = modules
        self._is_leaf = cache(is_leaf)
        self._chosen: set[str] = set()
        self._units: dict[str, list[Unit]] = {}
        self._exactly: dict[str, list[Use]] = defaultdict(list)
        self._inside: dict[str, list[Use]] = defaultdict(list)
        self._loading: dict[str, list[Use]] = defaultdict(list)
        self._locally: dict[tuple[str, str], list[Use]] = defaultdict(list)

    def in_module(self, path: str, name: str) -> list[Use]:
        self._read([path])
        return [*self._locally.get((path, name), ()), *self._locally.get((path, EVERY_NAME), ())]

    def of(self, dotted: str) -> list[Use]:
        """Returns the uses of a name, or of anything inside it."""
        leaves = sorted(filter(self._is_leaf, self._modules.naming(dotted) - self._chosen))
        self._chosen.update(leaves)
        self._read(self._modules.mentioning(dotted))
        return [*self._inside.get(dotted, ()), *(Use(path, _SOME_STATEMENT) for path in leaves)]

    def prefetch(self, names: Iterable[str]) -> None:
        """Outlines at once what `of` will need for these names, since many files can be shared among cores."""
        paths = set().union(*map(self._modules.naming, names)) - self._units.keys()
        self._modules.outlines(path for path in paths if not self._is_leaf(path))

    def by_name(self, module: str) -> dict[str, list[Use]]:
        """Returns the uses of each name that is asked of a module, apart from its submodules."""
        self._read(self._modules.asking(module))
        asked = (name for name in self._inside if name.rpartition(".")[0] == module and name not in self._modules.files)
        return {name.rpartition(".")[2]: list(self._inside[name]) for name in asked if not name.endswith("*")}

    def loading(self, module: str) -> list[Use]:
        """Returns the statements that load a module, among the files that `of` has read for it."""
        return list(self._loading.get(module, ()))

    def star_imports(self, module: str) -> list[Use]:
        """Returns the star imports of a module, among the files that an earlier question about it has read."""
        return self._exactly.get(f"{module}.*", [])

    def take_wholesale(self, module: str, path: str) -> list[Use]:
        """Returns, only once, the code that may use anything in a module: it passes it around or quotes its name."""
        found = [use for name in prefixes(module)[:-1] for use in self._exactly.pop(name, ())]
        top = prefixes(module)[-1]
        uses = self._exactly.pop(top, [])
        if uses and self._modules.is_loose(top, path):
            self._exactly[top] = [use for use in uses if self._modules.is_product(use.path)]
            uses = [use for use in uses if not self._modules.is_product(use.path)]
        return [use._replace(verb="may use") for use in (*found, *uses)]

    def with_word(self, word: str, verb: str, among: list[str] | None = None) -> Iterator[Use]:
        paths = self._modules.with_word(word) if among is None else among
        self._read(paths)
        spaced = f" {word} "
        for path in paths:
            if not path.endswith(".py"):
                yield Use(path, None, verb)
            yield from (Use(path, unit, verb) for unit in self._units.get(path, ()) if spaced in unit.words)

    def _read(self, paths: Iterable[str]) -> None:
        fresh = sorted(path for path in paths if path not in self._units and path not in self._chosen)
        if not fresh:
            return
        outlines = self._modules.outlines(fresh)
        for path in fresh:
            self._units[path] = outlines.get(path, [])
            for unit in self._units[path]:
                self._index(Use(path, unit), unit.uses, unit.loads)
            if path not in outlines and path in self._modules.references:
                self._index(Use(path, None, "names"), self._modules.references[path].modules, [])

    def _index(self, use: Use, uses: list[str], loads: list[str]) -> None:
        path = use.path
        for name in uses:
            if name.startswith(":"):
                self._locally[path, name[1:].partition(".")[0]].append(use)
        is_package = path.endswith("__init__.py")
        for name in self._modules.own(path, uses):
            if not (is_package and self._is_own_submodule(use, name)):
                self._exactly[_EXPOSING.sub("", name) if "__" in name else name].append(use)
                for prefix in prefixes(name):
                    self._inside[prefix].append(use)
        for name in self._modules.own(path, loads) if loads else ():
            for prefix in prefixes(name):
                self._loading[prefix].append(use)

    def _is_own_submodule(self, use: Use, name: str) -> bool:
        """Tells `from . import core` in a package, which gives `package.core` no other meaning than it had."""
        package, _, last = name.rpartition(".")
        is_same = use.unit is not None and use.is_import and use.unit.names == [last]
        return is_same and use.path in self._modules.files.get(package, ())
