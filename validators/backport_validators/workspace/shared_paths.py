"""Gives a side what `share` names: paths that the checkout has and git ignores, and the content behind LFS pointers."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from posixpath import basename, normpath

from backport_validators.system.git import Git
from backport_validators.system.git_trees import is_within
from backport_validators.workspace.built_files import copy_or_link

_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_LONGEST_POINTER = 1024


def ignored_among(share: Iterable[str], ignored: Sequence[str], checkout: Path) -> list[str]:
    """Returns the ignored paths that these entries cover. An entry may lie in an ignored folder, or hold some."""
    paths = []
    for entry in map(normpath, share):
        if any(is_within(entry, path) for path in ignored):
            paths.append(entry)
        else:
            paths += [path for path in ignored if is_within(path, entry) and basename(path) != "__pycache__"]
    return [path for path in paths if (checkout / path).exists()]


def lfs_files(git: Git, entries: Sequence[str] = (".",)) -> list[str]:
    """Returns the files within `entries` that git-lfs stores."""
    patterns = [f":(attr:filter=lfs,literal){normpath(entry)}" for entry in entries]
    return git.fields("ls-files", "-z", "--", *patterns) if patterns else []


def pointed_digest(file: Path) -> str | None:
    """Returns the SHA-256 of the content that an LFS pointer stands for, or None if the file is no pointer."""
    is_small = file.is_file() and file.stat().st_size <= _LONGEST_POINTER
    match = _POINTER.match(file.read_bytes()) if is_small else None
    return match[1].decode() if match else None


def copy_ignored(paths: Iterable[str], checkout: Path, root: Path) -> Iterator[str]:
    """Copies these paths into a side, around the files that it has already. Yields each file that it adds."""

    for path in paths:
        source, place = checkout / path, root / path
        if not place.parent.resolve().is_relative_to(root.resolve()):
            continue  # A tracked link on the way leads out of the side.
        place.parent.mkdir(parents=True, exist_ok=True)
        own = _counterpart(source, {checkout.resolve(): root})
        if source.is_symlink() and own and own.exists() and not os.path.lexists(place):
            place.symlink_to(own)
        else:
            copies = _copy(source, place, {source.resolve(): place, checkout.resolve(): root})
            yield from (str(copy.relative_to(root)) for copy in copies)


def _copy(source: Path, place: Path, moved: Mapping[Path, Path]) -> Iterator[Path]:
    """Copies a file or a folder. A link that leads into a key of `moved` is made to lead into its value."""
    if place.is_symlink() or place.is_file() or source.name == "__pycache__":
        return
    if source.is_dir():
        place.mkdir(exist_ok=True)
        for child in source.iterdir():
            target = _counterpart(child, moved) if child.is_symlink() else None
            if not child.is_symlink() or (target is None and child.is_file()):
                yield from _copy(child, place / child.name, moved)
            elif not os.path.lexists(place / child.name):
                (place / child.name).symlink_to(target or os.path.realpath(child))
    elif source.is_file() and not place.exists():
        copy_or_link(str(source), str(place))
        yield place


def _counterpart(link: Path, moved: Mapping[Path, Path]) -> Path | None:
    target = Path(os.path.realpath(link))
    return next((new / target.relative_to(old) for old, new in moved.items() if target.is_relative_to(old)), None)


def replace_pointers(paths: Iterable[str], checkout: Path, root: Path) -> Iterator[str]:
    """Replaces each LFS pointer in a side with the checkout's file, if that is the very content. Yields the paths."""
    for path in paths:
        source, place = checkout / path, root / path
        if (wanted := pointed_digest(place)) and source.is_file():
            with source.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != wanted:
                    continue
            place.unlink()
            copy_or_link(str(source), str(place))
            yield path
