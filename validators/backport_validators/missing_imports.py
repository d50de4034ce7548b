"""Tells whether an import names something that the project itself lacks."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from posixpath import dirname, join

from backport_validators.imports import absolute_name
from backport_validators.layout import folders_of
from backport_validators.workspace import Workspace

_MODULE_SUFFIXES = (".py", ".pyi", ".pyx", ".so", ".pyd")
_BUILD_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "CMakeLists.txt", "meson.build", "Cargo.toml")
# A module that does any of this can have names and submodules that its text does not show.
_DYNAMIC = re.compile(rb"import\s+\*|^def __getattr__|globals\(\)|sys\.modules|\bexec\(|__path__|vars\(\)", re.M)


class MissingImports:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._texts: dict[str, bytes | None] = {}

    def problems(self, path: str, module: str, names: Sequence[str]) -> Iterator[str]:
        """Yields a sentence for each thing that `from module import names`, in `path`, would not find."""
        if module.startswith("."):
            places = [("", absolute_name(module, dirname(path).replace("/", ".")).replace(".", "/"))]
            if "." in dirname(path):
                return
        else:
            roots = self._workspace.layout.roots_for(path)
            places = [(root, module.replace(".", "/")) for root in roots if self._is_project_module(root, module)]
        stems = [join(root, stem) for root, stem in places]
        found = [stem for stem in stems if self._exists(stem)]
        if stems and not found and not any(self._may_appear(stem, module) for stem in stems):
            yield f"imports {module}, which does not exist"
        for name in names if found else ():
            if name != "*" and not any(self._provides(stem, name, module) for stem in found):
                yield f"imports {name} from {module}, which has no such name"

    def _is_project_module(self, root: str, module: str) -> bool:
        """A folder without __init__.py may only share its name with a dependency, as `docker` often does."""
        top, *rest = module.split(".")
        stem = join(root, top)
        if f"{stem}/__init__.py" in self._known or (f"{stem}.py" in self._known and not rest):
            # A script's neighbour, or a file that only another commit has, gives way to an installed package.
            here = self._exists(stem) and root in self._workspace.layout.roots
            return here or top.lower().replace("_", "-") not in self._workspace.project.interpreter.packages
        inner = join(stem, rest[0]) if rest else None
        return inner is not None and (f"{inner}.py" in self._known or inner in self._known_folders)

    def _exists(self, stem: str) -> bool:
        place = self._root / stem
        if place.is_dir() or place.with_name(f"{place.name}.py").exists():
            return True
        neighbours = place.parent.iterdir() if place.parent.is_dir() else ()
        return any(
            each.name.startswith(f"{place.name}.") and each.name.endswith(_MODULE_SUFFIXES) for each in neighbours
        )

    def _may_appear(self, stem: str, module: str) -> bool:
        """Whether a build, a submodule or the package's own code may provide it."""
        holder = next((folder for folder in folders_of(stem) if self._exists(folder)), "")
        entry = self._workspace.layout.tree.files.get(holder)
        if entry or re.search(rb"__path__|sys\.modules", self._text(holder) or b""):
            return True
        return self._is_built(stem, module)

    def _is_built(self, stem: str, module: str) -> bool:
        if f"{stem}.py" in self._known or f"{stem}/__init__.py" in self._known:
            return False
        named = re.search(rb"\b%s(?![\w.])" % re.escape(module.encode()), self._build_text)
        return bool(named) or self._workspace.git.attempt("check-ignore", "-q", "--", f"{stem}.py").code == 0

    def _provides(self, stem: str, name: str, module: str) -> bool:
        if name.startswith("__") or self._exists(join(stem, name)):
            return True
        text = self._text(stem)
        if text is None and not (self._root / stem).is_dir():
            return True  # It is compiled.
        if text and (_DYNAMIC.search(text) or re.search(rb"(?<!\w)%s(?!\w)" % re.escape(name.encode()), text)):
            return True
        return self._is_built(join(stem, name), f"{module}.{name}")

    def _text(self, stem: str) -> bytes | None:
        if stem not in self._texts:
            files = (self._root / stem / "__init__.py", self._root / f"{stem}.py")
            self._texts[stem] = next((file.read_bytes() for file in files if file.is_file()), None)
        return self._texts[stem]

    @cached_property
    def _known(self) -> set[str]:
        """The Python files of base, head and the branch that the change came from."""
        change = self._workspace.project.change
        trees = filter(None, (change.base, change.head, change.upstream))
        return {path for tree in trees for path in tree.files if path.endswith(".py")}

    @cached_property
    def _known_folders(self) -> set[str]:
        return {folder for path in self._known for folder in folders_of(path)}

    @cached_property
    def _build_text(self) -> bytes:
        return b"\n".join(self._workspace.layout.tree.read(_BUILD_FILES).values())
