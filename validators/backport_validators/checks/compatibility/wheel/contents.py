"""Tells which source files a wheel holds, and which of the others its code needs."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname, splitext
from zipfile import ZipFile

from backport_validators.checks.compatibility.wheel.distributions import Distribution, imported_names
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import NATIVE_SOURCES, folders_of
from backport_validators.system.git import to_bytes, to_text

_OPTIONAL = re.compile(r"ImportError|ModuleNotFoundError|Exception|TYPE_CHECKING")
_QUOTED = re.compile(r"""["'/]([\w.-]++)(?=["':])""")  # what may be the name of a file or a module in a string
_EXCLUSION = re.compile(r"(?:exclude|prune)[^\n\[(]*(?:[\[(][^\])]*|(?:\n[ \t]+.*)*)")


class Wheel:
    """A wheel, unpacked in `folder`. `source` is the copy of the commit that it was built from."""

    def __init__(self, archive: Path, folder: Path, source: Path, distribution: Distribution) -> None:
        self.folder = folder
        self.distribution = distribution
        self._source = source
        self._layout = distribution.layout
        with ZipFile(archive) as opened:
            opened.extractall(folder)
            self.members = [name for name in opened.namelist() if not name.endswith("/")]

    @cached_property
    def shipped(self) -> dict[str, str]:
        """Gives the name in the wheel of each source file that it holds. A build may rename the folders above one."""
        by_ending = defaultdict(list)
        for path in sorted(self.distribution.files, key=len):
            for ending in _endings(path):
                by_ending[ending].append(path)
        shipped = {}
        for member in self.members:
            content = (self.folder / member).read_bytes()
            alike = (path for ending in _endings(member) for path in by_ending[ending] if self._read(path) == content)
            if source := next(alike, None) or next(iter(by_ending[member]), None):
                shipped[source] = member
        return shipped

    @cached_property
    def left_out(self) -> list[str]:
        return [path for path in self.distribution.files if path not in self.shipped]

    def is_product(self, path: str) -> bool:
        """Whether a file is one that users would miss."""
        is_in_package = self._layout.top_package(path) or self.is_in_shipped_package(path)
        is_text = splitext(path)[1] in (".md", ".rst") and not re.search("prompt|template", path)
        is_for_building = basename(path).startswith(".") or path.endswith(NATIVE_SOURCES)
        return (
            bool(is_in_package or path.endswith(".py"))
            and self._layout.is_shipped(path)
            and not (is_text or is_for_building)
        )

    def is_in_shipped_package(self, path: str) -> bool:
        return not self._package_folders.isdisjoint(folders_of(path))

    def is_excluded(self, path: str) -> bool:
        """Whether the build files name the file, its type or one of its folders, in order to leave it out."""
        words = set(re.findall(r"[\w-]+", " ".join(_EXCLUSION.findall(self.distribution.build_text))))
        inner = (basename(folder) for folder in folders_of(path) if self.is_in_shipped_package(folder))
        stem, suffix = splitext(basename(path))
        return not words.isdisjoint({stem, suffix[1:], *inner} - {"py"})

    @cached_property
    def needed(self) -> dict[str, str]:
        """Gives, for each file that is left out though shipped code imports or names it, the first such module."""
        modules = {name: path for path in self.left_out if path.endswith(".py") for name in self._module_names(path)}
        by_name = defaultdict(list)
        for path in self.left_out:
            is_near = self.is_in_shipped_package(path) or ("/" in path and self._layout.is_shipped(path))
            if is_near and not path.endswith(".py") and not basename(path).startswith((".", "README")):
                by_name[basename(path)].append(path)
        needed: dict[str, str] = {}
        for user, member in self.shipped.items():
            if not user.endswith(".py") or self._layout.supports_tests(user):
                continue
            source = self._read(user) or b""
            quoted = {basename(text) for text in _QUOTED.findall(to_text(source))}
            named = (path for name in quoted & by_name.keys() for path in by_name[name])
            files = [path for path in named if self.is_in_shipped_package(path) or b"__file__" in source]
            spelled = {name for name in modules.keys() & quoted if "." in name}
            if files or spelled or modules.keys() & imported_names(member, source):
                imports, strings = _uses(member, source)
                used = [modules[name] for name in modules.keys() & (imports | (spelled & strings))]
                needed = dict.fromkeys([*used, *(path for path in files if basename(path) in strings)], user) | needed
        return needed

    @cached_property
    def _package_folders(self) -> set[str]:
        """The source folders that become the wheel's top-level packages."""
        code = ((path, member) for path, member in self.shipped.items() if "/" in member and member.endswith(".py"))
        return {path.removesuffix(member[member.index("/") :]) for path, member in code}

    @cached_property
    def _roots(self) -> set[str]:
        return {dirname(folder) for folder in self._package_folders} | {self.distribution.folder, *self._layout.roots}

    def _module_names(self, path: str) -> set[str]:
        stem = path.removesuffix(".py").removesuffix("/__init__")
        names = {
            stem[len(root) :].strip("/").replace("/", ".")
            for root in self._roots
            if not root or stem.startswith(f"{root}/")
        }
        names |= self._layout.installed_names(path)
        return {name for name in names if not self._provides(name)}

    def _provides(self, module: str) -> bool:
        """A build may have compiled or generated the module."""
        place = self.folder.joinpath(*module.split("."))
        return (place / "__init__.py").exists() or any(place.parent.glob(f"{place.name}.*[oy]"))

    def _read(self, path: str) -> bytes | None:
        file = self._source / path
        return file.read_bytes() if file.is_file() else None


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _uses(path: str, source: bytes) -> tuple[set[str], set[str]]:
    """Returns what a module cannot do without importing, and the names of files and modules in its strings."""
    if (module := parse_module(source)) is None:
        return imported_names(path, source), set()
    nodes = list(_unconditional(module))
    imports = "\n".join(ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return imported_names(path, to_bytes(imports)), {
        basename(text).partition(":")[0] for text in strings if " " not in text
    }


def _unconditional(node: ast.AST) -> Iterator[ast.AST]:
    """Walks the code, without what is only for type checkers or is ready for a missing module."""
    match node:
        case ast.Try():
            guards = [each.type for each in node.handlers if each.type and not isinstance(each.body[-1], ast.Raise)]
        case ast.If():
            guards = [node.test]
        case ast.With():
            guards = [item.context_expr for item in node.items]
        case _:
            guards = []
    optional = getattr(node, "body", []) if any(_OPTIONAL.search(ast.unparse(guard)) for guard in guards) else []
    yield node
    for child in ast.iter_child_nodes(node):
        if child not in optional:
            yield from _unconditional(child)
