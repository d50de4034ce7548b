"""Finds the files that git ignores but imports need: compiled extensions, generated modules and package metadata."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from posixpath import basename, dirname, join

from backport_validators.python.project_layout import NATIVE_SOURCES, Layout
from backport_validators.system.git import Git

BINARIES = (".so", ".pyd", ".dylib")
_BUILT_FROM = {BINARIES: NATIVE_SOURCES, ("_pb2.py", "_pb2_grpc.py"): (".proto",)}
_CACHES = ("__pycache__", ".*", "*.pyc", "node_modules")
_LARGEST_COPY = 16 * 2**20


def ignored_paths(checkout: Git) -> list[str]:
    listed = checkout.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return [path.rstrip("/") for path in listed]


def built_paths(ignored: Iterable[str], layout: Layout) -> list[str]:
    return [path for path in ignored if _is_built(path, layout)]


def borrow(ignored: Iterable[str], checkout: Path, root: Path, layout: Layout) -> Iterator[str]:
    """Copies the checkout's built files into a side, and yields their paths."""
    for path in built_paths(ignored, layout):
        source, copy = checkout / path, root / path
        if copy.exists() or not copy.parent.is_dir():
            continue
        if source.is_file():
            copy_or_link(str(source), str(copy))
            yield path
        elif source.is_dir():
            skip = shutil.ignore_patterns(*_CACHES)
            shutil.copytree(source, copy, symlinks=True, ignore=skip, copy_function=copy_or_link)
            yield from (str(file.relative_to(root)) for file in copy.rglob("*") if file.is_file())


def outdating_change(built: str, changed: Iterable[str]) -> str | None:
    """Returns a changed file that the built one may have been made from, if there is one."""
    for outputs, inputs in _BUILT_FROM.items():
        if built.endswith(outputs):
            return next((path for path in changed if path.endswith(inputs)), None)
    return None


def _is_built(path: str, layout: Layout) -> bool:
    name = basename(path)
    if any(Path(name).match(pattern) for pattern in _CACHES) or name == "conftest.py":
        return False
    # A compiled copy of a tracked module would be imported instead of this side's text.
    if path.endswith(BINARIES) and join(dirname(path), name.partition(".")[0] + ".py") in layout.tree.files:
        return False
    if layout.top_package(path):
        return True
    return name.endswith(".egg-info") or (dirname(path) in layout.roots and name.endswith((".py", *BINARIES)))


def copy_or_link(source: str, copy: str) -> None:
    """Copies a file, so that a check cannot write to the user's own. A large one is only linked."""
    if Path(source).stat().st_size > _LARGEST_COPY:
        Path(copy).symlink_to(source)
    else:
        shutil.copy2(source, copy)
