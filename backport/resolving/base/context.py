"""The commits around a conflicted pick, read when a rule asks."""

from collections.abc import Collection, Iterable, Sequence
from posixpath import commonprefix, splitext

from backport.git.merge_tree import Merge, Span
from backport.resolving.base.indentation import is_telling
from backport.resolving.base.proposal import File, NoRuleError
from backport.resolving.base.three_way import FileVersions
from backport_validators.system.git import Git, is_binary, to_bytes, to_text
from backport_validators.system.git_trees import Tree, TreeEntry

_LARGEST_TEXT = 2_000_000
_LFS_POINTER = b"version https://git-lfs."
_MOST_SEARCHED = 300
_MOST_HOMES = 5


class ConflictContext:
    def __init__(self, git: Git, span: Span, onto: str, merge: Merge) -> None:
        self.git = git
        self.stages = merge.stages
        self.base, self.source, self.release, self.merged = (Tree(git, each) for each in (*span, onto, merge.tree))
        self.written: dict[str, File | None] = {}  # by the resolutions so far
        self._blobs = git.blobs(
            entry.id for stages in merge.stages.values() for entry in stages.values() if entry.is_file
        )

    def text(self, entry: TreeEntry | None) -> str | None:
        """None for what is absent, huge, or not text."""
        if entry is None or not entry.is_file:
            return None
        if entry.id not in self._blobs:
            self._blobs |= self.git.blobs([entry.id])
        content = self._blobs[entry.id]
        if is_binary(content) or content.startswith(_LFS_POINTER) or len(content) > _LARGEST_TEXT:
            return None
        return to_text(content)

    def texts(self, path: str) -> FileVersions:
        """The three versions of a file that both sides have as text. Raises NoRuleError."""
        entries = self._entries(path)
        if not all(entries[1:]) or any(entry and self.text(entry) is None for entry in entries):
            raise NoRuleError("It is not a text file on both sides, or it is too large.")
        return self.versions(path)

    def versions(self, path: str) -> FileVersions:
        """One that is absent or not text is empty."""
        return FileVersions(*(self.text(entry) or "" for entry in self._entries(path)))

    def mode(self, path: str) -> str:
        base, release, source = (entry.mode if entry else "" for entry in self._entries(path))
        return release if source == base else source

    def _entries(self, path: str) -> list[TreeEntry | None]:
        if path in self.stages:
            return [self.stages[path].get(side) for side in "123"]
        return [tree.files.get(path) for tree in (self.base, self.release, self.source)]

    def file(self, path: str) -> File | None:
        """A file as the pick leaves it so far; None if that still holds conflicts."""
        if path in self.written or path in self.stages:
            return self.written.get(path)
        entry = self.merged.files.get(path)
        text = self.text(entry)
        return File(entry.mode, text) if entry and text is not None else None

    def words(self, tree: Tree, words: Collection[str], paths: Sequence[str]) -> set[str]:
        """Those of the words that the tree's files hold."""
        if not words:
            return set()
        plain = ("-I", "-h", "--no-line-number", "--no-column", "--no-color", "--no-recurse-submodules")
        command = ("grep", *plain, "--word-regexp", "--only-matching", "--extended-regexp", "-f", "-", tree.commit)
        return set(self.git.run(*command, "--", *paths, stdin="|".join(sorted(words)), ok=(0, 1)).text.split())

    def homes(self, path: str, lines: Iterable[str]) -> dict[str, float]:
        """The other files that hold some of these lines on the release but not on main, with the share of them."""
        sought = {to_bytes(line).strip() for line in lines if is_telling(line)}
        others = [
            other
            for other, entry in (self.release.files.items() if sought else ())
            if other != path and splitext(other)[1] == splitext(path)[1] and entry != self.base.files.get(other)
        ]
        nearest = sorted(others, key=lambda other: -len(commonprefix([other, path])))[:_MOST_SEARCHED]
        found = {file: hits for file, text in self.release.read(nearest).items() if (hits := _among(sought, text))}
        for file, text in self.base.read(found).items():
            found[file] -= _among(sought, text)
        best = sorted(found, key=lambda file: -len(found[file]))[:_MOST_HOMES]
        return {file: len(found[file]) / len(sought) for file in best if found[file]}


def _among(sought: set[bytes], text: bytes) -> set[bytes]:
    return sought.intersection(map(bytes.strip, text.split(b"\n")))
