"""Finds the projects in a commit that make a wheel, and tells whether a change can have altered one."""

import re
import tomllib
from collections.abc import Iterator
from functools import cached_property
from posixpath import basename, dirname, join
from typing import Any

from backport_validators.python.imports import written_imports
from backport_validators.python.project_layout import PROJECT_FILES, Layout, folders_of
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change, is_within

_BUILD_FILES = (*PROJECT_FILES, "MANIFEST.in", "hatch.toml", "hatch_build.py", "pdm_build.py")
_NATIVE = re.compile(
    r"\b(?:ext[-_]modules|cffi_modules|rust_extensions|mypycify)\b"
    r"""|build-backend\s*=\s*["'](?:maturin|mesonpy|scikit_build_core|py_build_cmake|sipbuild)|\bskbuild\b"""
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_SCRIPT = re.compile(r"""([\w.-]+)["']?\s*=\s*["']?[\w.]+:[\w.]+""")
_SCRIPT_FILES = re.compile(r"\bscripts\s*=|script-files|shared-scripts")


class Distribution:
    """A folder with build files, on one side."""

    def __init__(self, layout: Layout, folder: str) -> None:
        self.layout = layout
        self.folder = folder
        self.build_files = layout.tree.read(join(folder, name) for name in _BUILD_FILES)
        self.build_text = _COMMENT.sub("", to_text(b"\n".join(self.build_files.values())))

    @cached_property
    def files(self) -> list[str]:
        return [path for path in self.layout.tree.files if is_within(path, self.folder)]

    @property
    def is_package(self) -> bool:
        """An application may have a pyproject.toml too, for its tools and its dependencies alone."""
        if join(self.folder, "setup.py") in self.build_files:
            return b"setup" in self.build_files[join(self.folder, "setup.py")]
        try:
            settings: dict[str, Any] = tomllib.loads(self._pyproject)
        except ValueError:
            return "[build-system]" in self._pyproject or "[project]" in self._pyproject
        if re.search(r"^package(?:-mode)?\s*=\s*false", self._pyproject, re.MULTILINE):
            return False
        if not isinstance(project := settings.get("project"), dict):
            return "build-system" in settings
        name = re.sub(r"[-.]", "_", str(project.get("name"))).lower()
        is_named = any(basename(package).lower() == name for package in self.layout.packages)
        return is_named or bool(re.search(r"build-system|tool\.setuptools|scripts\b|entry-points", self._pyproject))

    @property
    def is_native(self) -> bool:
        return _NATIVE.search(self.build_text) is not None

    def may_have_scripts_besides(self, names: set[str]) -> bool:
        return bool(set(_SCRIPT.findall(self.build_text)) - names or _SCRIPT_FILES.search(self.build_text))

    def configuring(self, change: Change) -> list[str]:
        """Returns the changed files that decide what else goes into the wheel."""
        own = {join(self.folder, name) for name in _BUILD_FILES}
        if re.search("hatchling|poetry", self.build_text):  # They leave out what git ignores.
            own.add(join(self.folder, ".gitignore"))
        markers = [path for path in change.removed if basename(path) == "__init__.py" and self._is_shipped(path)]
        return [*(path for path in change.paths if path in own), *markers]

    def altering(self, change: Change) -> list[str]:
        """Returns the changed files that can have altered the wheel's list of files, or its entry points."""
        moved = [*change.removed, *(new for new, old in change.written.items() if new != old)]
        edited = [path for path, old in change.written.items() if path == old and self._is_shipped(path)]
        return [
            *self.configuring(change),
            *(path for path in moved if self._is_shipped(path) or self._is_named(path)),
            *(path for path in edited if self._is_named(path) or self.has_entry_point(path)),
            *self._importing_outsiders(change, [path for path in edited if path.endswith(".py")]),
        ]

    @cached_property
    def _pyproject(self) -> str:
        return self.build_files.get(join(self.folder, "pyproject.toml"), b"").decode("utf-8-sig", "replace")

    def _is_shipped(self, path: str) -> bool:
        return is_within(path, self.folder) and self.layout.is_shipped(path)

    def _is_named(self, path: str) -> bool:
        name = re.escape(path.removeprefix(f"{self.folder}/"))
        return is_within(path, self.folder) and bool(re.search(rf"(?<![\w/.-]){name}(?![\w/.-])", self.build_text))

    def has_entry_point(self, path: str) -> bool:
        """Loading `shop.cli:main` runs the `__init__.py` of `shop` too. A plugin may be a whole module."""
        names = "|".join(map(re.escape, self.layout.module_names(path))) if path.endswith(".py") else ""
        targets = (
            self.build_text[match.start() :]
            if (match := re.search("scripts|entry.points|plugins", self.build_text))
            else ""
        )
        return bool(names and re.search(rf"""=\s*["']?(?:{names})(?:[\w.]*:\w|["']?,?$)""", targets, re.MULTILINE))

    def _importing_outsiders(self, change: Change, paths: list[str]) -> Iterator[str]:
        """Yields the modules that begin to import a file which may never have been in the wheel."""
        before, after = change.base.read(paths), change.head.read(paths)
        for path in after.keys() & before.keys():
            new = imported_names(path, after[path]) - imported_names(path, before[path])
            stems = [join(root, *name.split(".")) for name in new for root in self.layout.roots_for(path)]
            files = (
                file for stem in stems for file in (f"{stem}.py", f"{stem}/__init__.py") if file in change.head.files
            )
            if any(not self._is_in_package(file, self.layout.top_package(path)) for file in files):
                yield path

    def _is_in_package(self, path: str, package: str | None) -> bool:
        folders = (folder for folder in folders_of(path) if is_within(folder, package or ""))
        return self.layout.top_package(path) == package and self.layout.packages.issuperset(folders)


def imported_names(path: str, source: bytes) -> set[str]:
    """Returns every name in a file's imports that may be a module, with the packages above it."""
    statements = written_imports(path, source)
    names = {f"{origin}.{name}".strip(".") for origin, listed in statements for name in ("", *listed)}
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)} - {""}


def project_folders(base: Layout, head: Layout) -> list[str]:
    """Returns the folders that make a wheel for users on either side."""
    found = {
        dirname(path)
        for layout in (base, head)
        for path in layout.tree.named("pyproject.toml", "setup.py")
        if not layout.top_package(path) and layout.is_shipped(join(dirname(path), "pyproject.toml"))
        if Distribution(layout, dirname(path)).is_package
    }
    return sorted(found)
