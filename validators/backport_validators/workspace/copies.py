"""Recognises a module from outside a side as a copy of code that the series changes."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change

# Files that define nothing, such as an empty __init__.py, are alike in unrelated projects.
_DEFINITION = re.compile(rb"^(?:def|class) ", re.MULTILINE)


class Copies:
    def __init__(self, layout: Layout, change: Change) -> None:
        self._layout = layout
        self._change = change
        product = [path for path in change.paths if not layout.supports_tests(path)]
        self._sources = [path for path in product if path.endswith(".py")]
        packages = {package for path in product if (package := layout.top_package(path))}
        self.packages = {basename(package) for package in packages}
        modules = [*(f"{package}/__init__.py" for package in packages), *self._sources]
        # A lone script's name, such as `setup`, says too little.
        self.names = self.packages | {
            name for path in modules for name in layout.installed_names(path) if "." in name or layout.top_package(path)
        }
        self.file_names = {basename(path) for path in self._sources}

    def has_name(self, module: str) -> bool:
        parts = module.split(".")
        return any(".".join(parts[: index + 1]) in self.names for index in range(len(parts)))

    def original_of(self, file: Path) -> str | None:
        """The changed file that has the same place in its package, and the same text on base or on head."""
        if file.name not in self.file_names:
            return None
        for path in self._sources:
            package = self._layout.top_package(path)
            if str(file).endswith(path[len(package) :] if package else f"/{basename(path)}"):
                with suppress(OSError):
                    content = file.read_bytes()
                    if _DEFINITION.search(content) and self._is_version_of(path, content):
                        return path
        return None

    def _is_version_of(self, path: str, content: bytes) -> bool:
        ids = {tree.files[path].id for tree in (self._change.base, self._change.head) if path in tree.files}
        blob = b"blob %d\0%s" % (len(content), content)
        return not ids.isdisjoint(hashlib.new(name, blob).hexdigest() for name in ("sha1", "sha256"))
