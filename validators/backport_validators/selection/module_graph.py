"""Knows the modules of a tree: their names, the files that may mention them, and their units."""

import re
import sys
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from posixpath import basename, dirname

from backport_validators.python.imports import absolute_name
from backport_validators.python.project_layout import PYTEST_FILES, Layout, folders_of
from backport_validators.selection.cache import OutlineCache
from backport_validators.selection.scanning.outline import outline
from backport_validators.selection.scanning.strings import NAMING, data_outline
from backport_validators.selection.scanning.units import Unit, UnitKind
from backport_validators.selection.word_index import WordIndex
from backport_validators.system.git import to_bytes, to_text

_IMPORTED_TOP = re.compile(rb"\n[ \t]*+(?:from|import) (\w+)")


@lru_cache(maxsize=1 << 15)
def prefixes(name: str) -> tuple[str, ...]:
    """Returns a.b.c, a.b and a for a.b.c."""
    return (name, *prefixes(name.rpartition(".")[0])) if name else ()


def absolute(name: str, path: str) -> str:
    return absolute_name(name, dirname(path).replace("/", ".")) if name.startswith(".") else name


class ModuleGraph:
    """The modules of a tree. `removed` files keep their names, and `texts` are files that may hold doctests."""

    def __init__(self, layout: Layout, removed: Iterable[str] = (), texts: Iterable[str] = ()) -> None:
        self.layout = layout
        files = layout.tree.files
        python = [path for path in files if path.endswith(".py")]
        scripts = {path for path, entry in files.items() if entry.executable and "." not in basename(path)}
        naming = (path for path in files if path.endswith(NAMING) or path in scripts)
        settings = (path for path in naming if basename(path) not in PYTEST_FILES)
        self.words = WordIndex(layout.tree.read([*python, *settings, *texts]))
        self._cache = OutlineCache(layout.tree.git)
        self._dotted_paths = {path: path.replace("/", ".") for path in self.words.contents}
        self._naming: dict[str, frozenset[str]] = {}
        self._imported: dict[str, set[str]] = {}
        self.names = {path: sorted(layout.module_names(path)) for path in (*python, *removed) if path.endswith(".py")}
        self._add_names_from_altered_path()
        self.files: dict[str, list[str]] = {}
        for path, names in self.names.items():
            for name in names:
                self.files.setdefault(name, []).append(path)
        self._tops = {name.partition(".")[0] for name in self.files}

    def save(self) -> None:
        self._cache.save()

    def units(self, path: str) -> list[Unit]:
        """Returns the units of a file, and parses it if need be."""
        if (content := self.words.contents.get(path)) is None:
            return []
        read = outline if path.endswith(".py") else data_outline
        return self._cache.get(f"{read.__name__} {self.layout.tree.files[path].id}", lambda: read(content))

    def is_ours(self, name: str) -> bool:
        return name.partition(".")[0] in self._tops

    def own(self, path: str, names: Iterable[str]) -> list[str]:
        """Returns those of a file's dotted names that lie in the project, made absolute."""
        whole = (absolute(name, path) if name[:1] == "." else name for name in names)
        return [name for name in whole if name.partition(".")[0] in self._tops]

    def naming(self, module: str) -> frozenset[str]:
        """Returns the files that can mention a module: each part of its name is in their text or in their own path."""
        if module not in self._naming:
            package, _, last = module.rpartition(".")
            among, having, start = self.naming(package) if package else self._dotted_paths, self.words.having, module
            inside = (path for path in among if self._dotted_paths[path].startswith(f"{start}."))
            self._naming[module] = having(last).intersection(among).union(inside)
        return self._naming[module]

    def holding(self, module: str) -> list[str]:
        """Returns the files that can have the module itself at hand, and not only names from it."""
        if all(path.endswith("__init__.py") for path in self.files.get(module, ())):
            return list(self.naming(module))
        package, last = (re.escape(to_bytes(part)) for part in ["", *module.split(".")][-2:])
        forms = (
            rb"import[ \t]*(?:\((?:#.*+|[^)#])*|[\w., \\]*(?:\n[\w., ]*)??)\b%s\b" % last,
            rb"%s\.%s(?! import \(?\s*\w|\w|\.(?!__)\w)|%s as " % (package, last, package)
            if package
            else rb"-m " + last,
            rb"""["']\.*%s["'.:]""" % last,
        )
        return [path for form in forms for path in self.words.matching(form, self.naming(module))]

    def importers(self, path: str, *, certain: bool = False, first: Container[str] = ()) -> Iterator[str]:
        """Yields the files that load a module or may do so, the test files first. It parses no more than are taken."""
        names = self.names.get(path, [])
        candidates = set().union(*map(self.naming, names)) - {path}
        for file in sorted(candidates, key=lambda file: (file not in first, not self.layout.is_test(file), file)):
            units = [unit for unit in self.units(file) if unit.is_certain or not certain]
            loaded = self.own(file, (name for unit in units for name in unit.loads + ([] if certain else unit.uses)))
            if any(name in prefixes(inner) for inner in loaded for name in names) or any(map(is_unreadable, units)):
                yield file

    def is_named_by_tests(self, path: str) -> bool:
        """Tells whether a test file has this file's name in its text."""
        return any(map(self.layout.is_test, self.words.having(basename(path))))

    def certain_imports(self, path: str) -> list[str]:
        return [name for unit in self.units(path) if unit.is_certain for name in unit.loads]

    def imported_by(self, path: str, names: Iterable[str]) -> set[str]:
        """Returns the files that run when `path` imports these names, and those that they are certain to import."""
        found = self._files_run(path, names)
        waiting = list(found)
        for file in waiting:
            if file not in self._imported:
                self._imported[file] = self._files_run(file, self.certain_imports(file))
            waiting += self._imported[file] - found
            found |= self._imported[file]
        return found

    def display_name(self, path: str) -> str:
        """Returns the name by which a reader would know a module."""
        is_module = path in self.names and self.layout.top_package(path) and not self.layout.supports_tests(path)
        names = (self.layout.installed_names(path) or self.layout.module_names(path)) if is_module else ()
        return min(sorted(names), key=len, default=path)

    def _files_run(self, path: str, names: Iterable[str]) -> set[str]:
        modules = self.files.keys() & {module for name in self.own(path, names) for module in prefixes(name)}
        return {file for module in modules for file in self.files[module] if file in self.words.contents}

    def _add_names_from_altered_path(self) -> None:
        """Adds the names that modules get if code puts its own package's folder, or one that it names, on sys.path."""
        packages, roots = self.layout.packages, set[str]()
        for path in self.names.keys() & (self.words.having("sys.path") | self.words.having("syspath_prepend")):
            words = " ".join(unit.words for unit in self.units(path) if not unit.calls or "sys.path" in str(unit.uses))
            roots.update(folder for folder in packages if f" {basename(folder)} " in words)
            roots.update(packages.intersection(folders_of(path)) if path in self.words.having("__file__") else ())
        sources = (self.words.contents.get(path, b"") for path in self.names if roots)
        tops = {to_text(top) for source in sources for top in _IMPORTED_TOP.findall(b"\n" + source)}
        tops -= sys.stdlib_module_names
        for path, names in self.names.items():
            for root in filter(roots.__contains__, folders_of(path)):
                name = path[len(root) :].removesuffix(".py").removesuffix("/__init__")[1:].replace("/", ".")
                if name and name.partition(".")[0] in tops and name not in names:
                    names.append(name)


def is_unreadable(unit: Unit) -> bool:
    return unit.kind is UnitKind.UNREADABLE
