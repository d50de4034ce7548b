"""Points an editable install at this side's tree, and notes where the project's modules came from.

Python imports this at start-up in every process of a check, after the .pth files have had their say.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import os
import sys
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from json import dumps, loads
from os import close, getpid, write
from os import open as open_descriptor
from os.path import realpath

TYPE_CHECKING = False  # Importing typing would slow the start of every process.
if TYPE_CHECKING:
    from typing import Any

_STANDARD_FINDERS = (BuiltinImporter, FrozenImporter, PathFinder)


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class Guard:
    def __init__(
        self, root: str, checkouts: list[str], packages: list[str], file_names: list[str], proofs: str
    ) -> None:
        self.root = root
        self.checkouts = checkouts
        self.packages = set(packages)
        self.file_names = set(file_names)
        self.proofs = proofs

    def counterpart(self, path: str) -> str | None:
        """Returns where a path in one of the user's checkouts would be on this side."""
        real = realpath(path)
        if not _within(real, self.root):
            for checkout in self.checkouts:
                if _within(real, checkout):
                    return self.root + real[len(checkout) :]
        return None

    def relocate(self, folder: str) -> str:
        own = self.counterpart(folder) if os.path.isabs(folder) else None
        return own if own and os.path.isdir(own) else folder

    def relocate_spec(self, spec: Any) -> Any:
        if spec is None:
            return None
        own = self.counterpart(spec.origin) if spec.has_location else None
        if own is None:
            if spec.origin is None and spec.submodule_search_locations:
                spec.submodule_search_locations = [self.relocate(path) for path in spec.submodule_search_locations]
            return spec
        if os.path.exists(own):
            return importlib.util.spec_from_file_location(spec.name, own)
        holder = os.path.dirname(own if spec.submodule_search_locations is None else os.path.dirname(own))
        # Where this side has the folder but not the module, only the checkout has it. Otherwise it is a dependency.
        return None if os.path.isdir(holder) else spec

    def find_spec(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """Notes the project's modules as they are found, because a server is killed before it could list them."""
        if name.partition(".")[0] not in self.packages:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, *arguments, **keywords) if hasattr(finder, "find_spec") else None
            if spec is not None:
                self._write([(name, spec.origin)] if spec.has_location else [])
                return spec
        return None

    def write_proof(self) -> None:
        loaded = []
        for name, module in list(sys.modules.items()):
            with contextlib.suppress(AttributeError):
                file = object.__getattribute__(module, "__dict__").get("__file__")  # Lazy modules must stay asleep.
                if isinstance(file, str) and os.path.isabs(file) and self._matters(name, file):
                    loaded.append((name, file))
        # Libraries that ctypes or torch loaded are in no module.
        with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
            files = {line[line.find("/") :].rstrip("\n") for line in maps if line.endswith(".so\n")}
            loaded += [("", file) for file in files if self._matters("", file)]
        self._write(loaded)

    def _write(self, loaded: list[Any]) -> None:
        """Appends to the proof, using only what was bound at start-up: a test may patch `open`, `os` or `json`."""
        lines = "".join(dumps([name, realpath(file)]) + "\n" for name, file in loaded)
        with contextlib.suppress(OSError):
            proof = open_descriptor(f"{self.proofs}/{getpid()}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
            write(proof, lines.encode())
            close(proof)

    def _matters(self, name: str, file: str) -> bool:
        if name.partition(".")[0] in self.packages or file.rpartition("/")[2] in self.file_names:
            return True
        return "site-packages" not in file and any(_within(file, folder) for folder in (self.root, *self.checkouts))


class RelocatingFinder:
    """Wraps the import hook of an editable install, which knows only the checkout that it was installed from."""

    def __init__(self, finder: Any, guard: Guard) -> None:
        self._finder = finder
        self._guard = guard

    def find_spec(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        return self._guard.relocate_spec(self._finder.find_spec(name, *arguments, **keywords))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)


def install(settings: str) -> None:
    guard = Guard(**loads(settings))
    sys.path[:] = dict.fromkeys(guard.relocate(entry) for entry in sys.path)
    for index, finder in enumerate(sys.meta_path):
        # setuptools finds its distutils shim by identity.
        ours_to_wrap = finder not in _STANDARD_FINDERS and type(finder).__module__ != "_distutils_hack"
        if ours_to_wrap and hasattr(finder, "find_spec"):
            sys.meta_path[index] = RelocatingFinder(finder, guard)
    # setuptools serves namespace packages through a made-up entry of the path.
    for entry in sys.path:
        if entry.startswith("__editable__"):
            from pkgutil import get_importer

            if importer := get_importer(entry):
                sys.path_importer_cache[entry] = RelocatingFinder(importer, guard)
    sys.meta_path.insert(0, guard)
    atexit.register(guard.write_proof)


def run_hidden_sitecustomize() -> None:
    """Runs the environment's own sitecustomize, which this file stands in front of."""
    later = [entry for entry in sys.path if not os.path.exists(os.path.join(entry, "backport_pytest_plugin.py"))]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def instrument() -> None:
    """Installs what this process's variables ask for. A forked start calls it once it has its own."""
    if "BACKPORT_IMPORTS" in os.environ:
        install(os.environ["BACKPORT_IMPORTS"])
    if "BACKPORT_MODULES" in os.environ:
        importlib.import_module("backport_module_switch").install(os.environ["BACKPORT_MODULES"])
    if "BACKPORT_LINES" in os.environ:
        importlib.import_module("backport_line_recorder").install()


if __name__ == "sitecustomize":
    try:
        run_hidden_sitecustomize()
    finally:
        if os.environ.get("BACKPORT_OVERLAY"):  # Python reads no .pth file on PYTHONPATH.
            importlib.import_module("site").addsitedir(os.environ["BACKPORT_OVERLAY"])
        instrument()
