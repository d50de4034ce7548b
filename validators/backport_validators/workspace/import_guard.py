"""Makes each side import its own code, and reads the proof that it did."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from posixpath import basename

from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change
from backport_validators.workspace.built_files import BINARIES, outdating_change
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.orphans import mark_of

_MOST_FILE_NAMES = 2_000  # They travel in one variable, whose size is limited.
# Files that define nothing, such as an empty __init__.py, are alike in unrelated projects.
_DEFINITION = re.compile(rb"^(?:def|class) ", re.MULTILINE)


class CannotCompareError(Exception):
    """A side cannot be run as the commit that it stands for."""


class ImportGuard:
    """Guards one side against importing code from the user's own `checkouts`, or from an installed copy.

    `foreign_changes` are the paths in which it differs from the other side, or from the source of its built files.
    """

    def __init__(
        self, root: Path, layout: Layout, change: Change, checkouts: Sequence[Path], foreign_changes: Collection[str]
    ) -> None:
        self._root = root
        self._layout = layout
        self._change = change
        self._checkouts = sorted(checkouts, key=lambda path: len(path.parts), reverse=True)
        self._foreign_changes = foreign_changes
        self._borrowed: dict[Path, tuple[str, int]] = {}
        self._changed = _ChangedModules(layout, change)
        own = (package for package in layout.packages if os.path.dirname(package) in layout.roots)
        self._packages = self._changed.packages | {basename(package) for package in own}
        self.loaded: set[str] = set()  # the files of this side that any process has loaded so far

    def note_borrowed(self, paths: Collection[str]) -> None:
        for path in paths:
            file = (self._root / path).resolve()
            self._borrowed[file] = path, file.stat().st_mtime_ns

    def variables(self, inherited: Mapping[str, str], proofs: Path) -> dict[str, str]:
        path = [INJECTED / "site", *(self._root / root for root in self._layout.roots), inherited.get("PYTHONPATH")]
        guard = {
            "root": str(self._root),
            "checkouts": [str(checkout) for checkout in self._checkouts],
            "packages": sorted(self._packages | {name.partition(".")[0] for name in self._changed.names}),
            "file_names": sorted(self._changed.file_names)[:_MOST_FILE_NAMES],
            "proofs": str(proofs),
        }
        return {
            "PYTHONPATH": os.pathsep.join(map(str, filter(None, path))),
            "BACKPORT_IMPORTS": json.dumps(guard),
            mark_of(self._root.parent): "1",
        }

    def verify(self, proofs: Path) -> set[str]:
        """Returns the project's packages that were imported from this side. Raises if other code was."""
        loaded: set[tuple[str, str]] = set()
        for proof in proofs.iterdir():
            # The last piece is empty, or a line that is still being written.
            loaded.update(tuple(json.loads(line)) for line in proof.read_text(encoding="utf-8").split("\n")[:-1])
        inside = f"{self._root}/"
        own = {(module, file.removeprefix(inside)) for module, file in loaded if file.startswith(inside)}
        self.loaded.update(path for _, path in own)
        for module, file in sorted(loaded):
            if fault := self._wrong_import(module, Path(file)):
                raise CannotCompareError(fault)
        return {module.partition(".")[0] for module, _ in own} & self._packages

    def _wrong_import(self, module: str, file: Path) -> str | None:
        package = module.partition(".")[0]
        path, copied_at = self._borrowed.get(file, (file.name, None))
        borrowed = copied_at is not None and file.exists() and file.stat().st_mtime_ns == copied_at
        outside = not file.is_relative_to(self._root)
        if borrowed or (outside and package in self._packages and path.endswith(BINARIES)):
            if not (source := outdating_change(path, self._foreign_changes)):
                return None
            return (
                f"It loaded {path}, which was not built from this commit: {source} differs. "
                "Set `build` in backport.toml to a command that builds in place."
            )
        if outside and (self._changed.has_name(module) or self._is_tracked_elsewhere(file) or self._is_copy(file)):
            return (
                f"It imported {module} from {self._describe_place(file)}, not from its own tree. "
                "Name the folder that holds that package as `source` in backport.toml, or use a plain `pip install -e`."
            )
        return None

    def _is_copy(self, file: Path) -> bool:
        original = self._changed.original_of(file)
        return original is not None and original not in self.loaded

    def _describe_place(self, file: Path) -> str:
        """Says where a file is. Reports make the checkout's paths relative, so they would look like the side's own."""
        checkout = next((folder for folder in self._checkouts if file.is_relative_to(folder)), None)
        return f"{file.relative_to(checkout)} in your checkout" if checkout else str(file)

    def _is_tracked_elsewhere(self, file: Path) -> bool:
        paths = (file.relative_to(checkout).as_posix() for checkout in self._checkouts if file.is_relative_to(checkout))
        return any(path in self._change.base.files or path in self._change.head.files for path in paths)


class _ChangedModules:
    """Recognises a copy of a module that the series changes, by its name or by its text."""

    def __init__(self, layout: Layout, change: Change) -> None:
        self._layout = layout
        self._change = change
        product = [path for path in change.paths if not layout.supports_tests(path)]
        self._sources = [path for path in product if path.endswith(".py")]
        packages = {package for path in product if (package := layout.top_package(path))}
        self.packages = {basename(package) for package in packages}
        modules = [*(f"{package}/__init__.py" for package in packages), *self._sources]
        # A lone script's name, such as `setup`, says too little.
        names = ((name, path) for path in modules for name in layout.installed_names(path))
        self.names = self.packages | {name for name, path in names if "." in name or layout.top_package(path)}
        self.file_names = {basename(path) for path in self._sources}

    def has_name(self, module: str) -> bool:
        parts = module.split(".")
        return any(".".join(parts[: index + 1]) in self.names for index in range(len(parts)))

    def original_of(self, file: Path) -> str | None:
        """Returns the changed file that has the same place in its package, and the same text on base or on head."""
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
