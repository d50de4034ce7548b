"""Tells whether an import names something that the project itself lacks."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from posixpath import basename, dirname, join
from typing import TYPE_CHECKING

from backport_validators.python.imports import absolute_name
from backport_validators.python.project_layout import folders_of

if TYPE_CHECKING:
    from backport_validators.workspace.workspace import Workspace

_MODULE_SUFFIXES = (".py", ".pyi", ".pyx", ".so", ".pyd")
_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build", "Cargo.toml")
# A module that does any of this can have names and submodules that its text does not show.
_DYNAMIC = re.compile(rb"import\s+\*|^def __getattr__|globals\(\)|sys\.modules|\bexec\(|__path__|vars\(\)", re.M)


class WorkspaceImports:
    """What imports can find in a workspace, where built files and the interpreter's packages count too."""

    def __init__(self, workspace: "Workspace") -> None:
        change = workspace.project.change
        self._workspace, self._layout = workspace, workspace.layout
        # The project's other trees may have modules that this one lacks.
        self._trees = (self._layout.tree, *filter(None, (change.base, change.head, change.upstream)))
        self._texts: dict[str, bytes | None] = {}

    def missing(self, path: str, module: str, names: Sequence[str]) -> Iterator[str | None]:
        """Yields each name that `from module import names`, in `path`, would not find; None for the module itself."""
        if module.startswith("."):
            places = [("", absolute_name(module, dirname(path).replace("/", ".")).replace(".", "/"))]
            if "." in dirname(path):
                return
        else:
            roots = self._layout.roots_for(path)
            places = [(root, module.replace(".", "/")) for root in roots if self._is_project_module(root, module)]
        stems = [join(root, stem) for root, stem in places]
        found = [stem for stem in stems if self._exists(stem)]
        if stems and not found and not any(self._may_appear(stem, module) for stem in stems):
            yield None
        for name in names if found else ():
            if name != "*" and not any(self._provides(stem, name, module) for stem in found):
                yield name

    def _is_project_module(self, root: str, module: str) -> bool:
        """Whether a module is the project's. A plain folder, such as `docker`, may share a dependency's name."""
        top, *rest = module.split(".")
        stem = join(root, top)
        if f"{stem}/__init__.py" in self._known or (f"{stem}.py" in self._known and not rest):
            # A script's neighbour, or a file that only another commit has, gives way to an installed package.
            here = self._exists(stem) and root in self._layout.roots
            return here or not self._is_installed(top)
        inner = join(stem, rest[0]) if rest else None
        return inner is not None and (f"{inner}.py" in self._known or inner in self._known_folders)

    def _is_installed(self, top: str) -> bool:
        return top.lower().replace("_", "-") in self._workspace.project.interpreter.packages

    def _exists(self, stem: str) -> bool:
        neighbours = (name for name in self._listing(dirname(stem)) or () if name.startswith(f"{basename(stem)}."))
        return self._listing(stem) is not None or any(name.endswith(_MODULE_SUFFIXES) for name in neighbours)

    def _listing(self, folder: str) -> Iterable[str] | None:
        """Returns the names of a folder's files, or None if it is not a folder."""
        place = self._workspace.root / folder
        return (entry.name for entry in place.iterdir()) if place.is_dir() else None

    def _read(self, path: str) -> bytes | None:
        file = self._workspace.root / path
        return file.read_bytes() if file.is_file() else None

    def _may_appear(self, stem: str, module: str) -> bool:
        """Whether a build, a submodule or the package's own code may provide it."""
        holder = next((folder for folder in folders_of(stem) if self._exists(folder)), "")
        entry = self._layout.tree.files.get(holder)
        if entry or re.search(rb"__path__|sys\.modules", self._text(holder) or b""):
            return True
        return self._is_built(stem, module)

    def _is_built(self, stem: str, module: str) -> bool:
        if f"{stem}.py" in self._known or f"{stem}/__init__.py" in self._known:
            return False
        named = re.search(rb"\b%s(?![\w.])" % re.escape(module.encode()), self._build_text)
        return bool(named) or self._layout.tree.git.attempt("check-ignore", "-q", "--", f"{stem}.py").code == 0

    def _provides(self, stem: str, name: str, module: str) -> bool:
        if name.startswith("__") or self._exists(join(stem, name)):
            return True
        text = self._text(stem)
        if text is None and self._listing(stem) is None:
            return True  # It is compiled.
        if text and (_DYNAMIC.search(text) or re.search(rb"(?<!\w)%s(?!\w)" % re.escape(name.encode()), text)):
            return True
        return self._is_built(join(stem, name), f"{module}.{name}")

    def _text(self, stem: str) -> bytes | None:
        if stem not in self._texts:
            texts = map(self._read, (join(stem, "__init__.py"), f"{stem}.py"))
            self._texts[stem] = next((text for text in texts if text is not None), None)
        return self._texts[stem]

    @cached_property
    def _known(self) -> set[str]:
        return {path for tree in self._trees for path in tree.files if path.endswith(".py")}

    @cached_property
    def _known_folders(self) -> set[str]:
        return {folder for path in self._known for folder in folders_of(path)}

    @cached_property
    def _build_text(self) -> bytes:
        return b"\n".join(self._layout.tree.read(_BUILD_FILES).values())
