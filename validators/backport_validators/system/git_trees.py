"""Reads commits as sets of files, and the change between two of them."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import NamedTuple

from backport_validators.system.git import Git

SUBMODULE_MODE = "160000"


class TreeEntry(NamedTuple):
    mode: str
    id: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")

    @property
    def executable(self) -> bool:
        return self.mode == "100755"


class Tree:
    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit

    @cached_property
    def files(self) -> dict[str, TreeEntry]:
        listing = (line.split("\t", 1) for line in self.git.fields("ls-tree", "-r", "-z", "--full-tree", self.commit))
        return {path: TreeEntry(*facts.split()[::2]) for facts, path in listing}

    def named(self, *names: str) -> list[str]:
        """Returns the paths of the files that have one of these names, in any folder."""
        return [path for path in self.files if path.endswith(names) and path.rpartition("/")[2] in names]

    def grep(self, words: Iterable[str], *patterns: str, whole_words: bool = True) -> list[str]:
        """Returns the text files that have any of these words, among those that match a pattern such as "*.py"."""
        wanted = "".join(f"{word}\n" for word in words)
        search = ("grep", "-lzIFw" if whole_words else "-lzIF", "--no-color", "--no-recurse-submodules", "--full-name")
        places = (f":/{pattern}" for pattern in patterns or [""])
        found = (
            self.git.run(*search, "-f", "-", self.commit, "--", *places, stdin=wanted, ok=(0, 1)) if wanted else None
        )
        return [match.partition(":")[2] for match in found.text.split("\0") if match] if found else []

    def read(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Returns the contents of those paths that are ordinary files here."""
        ids = {path: entry.id for path in paths if (entry := self.files.get(path)) and entry.is_file}
        blobs = self.git.blobs(ids.values())
        return {path: blobs[blob] for path, blob in ids.items()}


class Change:
    """The files that differ between base and head. `upstream` is where the change came from, if that is known."""

    def __init__(self, git: Git, base: str, head: str, upstream: str | None = None) -> None:
        self.base = Tree(git, base)
        self.head = Tree(git, head)
        self.upstream = Tree(git, upstream) if upstream else None
        self.written: dict[str, str | None] = {}  # path on head -> its path on base
        self.removed: list[str] = []
        fields = iter(git.fields("diff-tree", "-r", "-z", "-M", "--name-status", base, head))
        for status in fields:
            path = next(fields)
            if status[0] in "DR":
                self.removed.append(path)
            if status[0] == "R":
                self.written[next(fields)] = path
            elif status != "D":
                self.written[path] = None if status == "A" else path

    @property
    def paths(self) -> list[str]:
        return [*self.written, *self.removed]

    def up_to(self, commit: str) -> "Change":
        """Returns the change from the same base to another commit."""
        return Change(self.base.git, self.base.commit, commit, self.upstream.commit if self.upstream else None)

    def only(self, *paths: str) -> "Change":
        """Returns the part of the change that is about these files."""
        part = copy(self)
        part.written = {new: old for new, old in self.written.items() if new in paths}
        part.removed = [old for old in self.removed if old in paths]
        return part


def is_within(path: str, folder: str) -> bool:
    folder = folder.rstrip("/")
    return folder in ("", ".", path) or path.startswith(folder + "/")
