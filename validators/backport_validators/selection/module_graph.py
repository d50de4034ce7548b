"""Indexes the modules of a tree: their names, the files that mention them, and their statements."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from posixpath import basename, dirname, join

from backport_validators.python.imports import absolute_name
from backport_validators.python.project_layout import PYTEST_FILES, Layout, folders_of
from backport_validators.selection.cache import BlobCache, Blobs
from backport_validators.selection.scanning.module_summary import Unit, outline
from backport_validators.selection.scanning.references import INDEXED, NAMING, References, scan_data, scan_python
from backport_validators.system.git_trees import Tree, is_within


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
        files, blobs = layout.tree.files, Blobs(layout.tree.git)
        self._python = BlobCache(blobs, scan_python, References)
        self._data = BlobCache(blobs, scan_data, References)
        self._outlines = BlobCache(blobs, outline, list[Unit])
        python = [path for path in files if path.endswith(".py")]
        scripts = {path for path, entry in files.items() if entry.executable and "." not in basename(path)}
        naming = (path for path in files if path.endswith(NAMING) or path in scripts)
        settings = (path for path in naming if basename(path) not in PYTEST_FILES)
        data = [path for path in (*settings, *texts) if not path.endswith(".py")]
        self.references: dict[str, References] = {}
        for paths, facts in (python, self._python), (data, self._data):
            found = facts.of(files[path].id for path in paths if files[path].is_file)
            self.references |= {path: found[files[path].id] for path in paths if files[path].is_file}
        self.names = {path: sorted(layout.module_names(path)) for path in (*python, *removed) if path.endswith(".py")}
        self._add_names_from_altered_path()
        self.files: dict[str, list[str]] = {}
        for path, names in self.names.items():
            for name in names:
                self.files.setdefault(name, []).append(path)
        self._imported: dict[str, set[str]] = {}
        self._display_names: dict[str, str] = {}
        self._with_word: dict[str, list[str]] = {}
        for path, references in self.references.items():
            for word in references.files:
                self._with_word.setdefault(word, []).append(path)
        self._tops = {name.partition(".")[0] for name in self.files}
        self._mentioning = _NameIndex(self, ((path, found.modules) for path, found in self.references.items()))

    def save(self) -> None:
        for facts in self._python, self._data, self._outlines:
            facts.save()

    def is_ours(self, name: str) -> bool:
        return name.partition(".")[0] in self._tops

    def own(self, path: str, names: Iterable[str]) -> list[str]:
        """Returns those of a file's dotted names that lie in the project, made absolute."""
        whole = (absolute(name, path) if name[:1] == "." else name for name in names)
        return [name for name in whole if name.partition(".")[0] in self._tops]

    def is_loose(self, top: str, path: str) -> bool:
        """Tells whether `top` is only a folder of scripts above the file, which a package has no means to import."""
        layout = self.layout
        if top in self.files or layout.top_package(path):
            return False
        rooted = any(is_within(path, join(root, top)) for root in layout.roots_for(path))
        return not (rooted or any(name.partition(".")[0] == top for name in layout.installed_names(path)))

    def is_product(self, path: str) -> bool:
        layout = self.layout
        is_module = path.endswith(".py") and bool(layout.top_package(path)) and not layout.supports_tests(path)
        return is_module and not self.references[path].path_words

    def outlines(self, paths: Iterable[str], tree: Tree | None = None) -> dict[str, list[Unit]]:
        files = (tree or self.layout.tree).files
        ids = {path: files[path].id for path in paths if path.endswith(".py") and path in files and files[path].is_file}
        found = self._outlines.of(ids.values())
        return {path: found[blob] for path, blob in ids.items()}

    def naming(self, name: str) -> set[str]:
        """Returns the files that mention a dotted name, or something inside it."""
        return self._mentioning.inside(name)

    def mentioning(self, name: str) -> set[str]:
        """Returns the files that mention a dotted name, something inside it, or a module or package that holds it."""
        index = self._mentioning
        holders = (holder for prefix in prefixes(name) for holder in (prefix, f"{prefix}.*"))
        return index.inside(name).union(*(index.files.get(holder, ()) for holder in holders))

    def asking(self, module: str) -> set[str]:
        """Returns the files that mention a module, or something in it other than a submodule."""
        index, start = self._mentioning, len(module) + 1
        names = index.names_inside(module)
        own = (name for name in names if f"{module}.{name[start:].partition('.')[0]}" not in self.files)
        return set().union(*(index.files.get(name, ()) for name in (*own, *prefixes(module))))

    def importers(self, path: str, *, certain: bool = False) -> set[str]:
        index = self._importing if certain else self._mentioning
        return {file for name in self.names.get(path, ()) for file in index.inside(name)} - {path}

    def imported_by(self, path: str, names: Iterable[str]) -> set[str]:
        """Returns the files that run when `path` imports these names, and those that they are certain to import."""
        found = self._files_run(path, names)
        waiting = list(found)
        for file in waiting:
            if file not in self._imported:
                self._imported[file] = self._files_run(file, self.references[file].certain)
            waiting += self._imported[file] - found
            found |= self._imported[file]
        return found

    def with_word(self, word: str) -> list[str]:
        if word not in self._with_word and not word.endswith(INDEXED):
            # A search for the bare word is several times as fast, since spaces are everywhere.
            likely = (path for path, found in self.references.items() if word in found.words)
            self._with_word[word] = [path for path in likely if f" {word} " in self.references[path].words]
        return self._with_word.get(word, [])

    def display_name(self, path: str) -> str:
        """Returns the name by which a reader would know a module."""
        if path not in self._display_names:
            is_module = path in self.names and self.layout.top_package(path) and not self.layout.supports_tests(path)
            names = (self.layout.installed_names(path) or self.layout.module_names(path)) if is_module else ()
            self._display_names[path] = min(sorted(names), key=len, default=path)
        return self._display_names[path]

    def _files_run(self, path: str, names: Iterable[str]) -> set[str]:
        modules = self.files.keys() & {module for name in self.own(path, names) for module in prefixes(name)}
        return {file for module in modules for file in self.files[module] if file in self.references}

    def _add_names_from_altered_path(self) -> None:
        """Adds the names that modules get if code puts its own package's folder, or one that it names, on sys.path."""
        altering = {path: found for path, found in self.references.items() if found.path_words}
        if not altering:
            return
        words = {word for found in altering.values() for word in found.path_words}
        roots = {folder for folder in self.layout.packages if basename(folder) in words}
        above = (folders_of(path) for path, found in altering.items() if "__file__" in found.path_words)
        roots.update(folder for folders in above for folder in self.layout.packages.intersection(folders))
        imported = {name for found in self.references.values() for name in found.certain}
        imported.update(name for found in altering.values() for name in found.modules)
        tops = {name.partition(".")[0] for name in imported} - sys.stdlib_module_names
        for path, names in self.names.items():
            for root in filter(roots.__contains__, folders_of(path)):
                name = path[len(root) :].removesuffix(".py").removesuffix("/__init__")[1:].replace("/", ".")
                if name and name.partition(".")[0] in tops and name not in names:
                    names.append(name)

    @cached_property
    def _importing(self) -> "_NameIndex":
        return _NameIndex(self, ((path, found.certain) for path, found in self.references.items()))


class _NameIndex:
    """Maps the project's dotted names to the files that mention them."""

    def __init__(self, modules: ModuleGraph, names_by_file: Iterable[tuple[str, list[str]]]) -> None:
        self.files: dict[str, list[str]] = defaultdict(list)
        for path, names in names_by_file:
            for name in modules.own(path, names):
                self.files[name].append(path)
        self._names = sorted(self.files)

    def inside(self, name: str) -> set[str]:
        """Returns the files that have the name, or one that begins with it and a dot."""
        return set().union(*(self.files[inner] for inner in self.names_inside(name)))

    def names_inside(self, name: str) -> list[str]:
        return self._names[bisect_left(self._names, name) : bisect_left(self._names, f"{name}/")]
