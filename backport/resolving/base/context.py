"""Reads the commits around a conflicted pick, as the rules ask for them."""

from backport.git.merge_tree import Merge, Span
from backport.resolving.base.proposal import File, NoRuleError
from backport.resolving.base.three_way import FileVersions
from backport_validators.system.git import Git, is_binary, to_text
from backport_validators.system.git_trees import Tree, TreeEntry

_LARGEST_TEXT = 2_000_000
_LFS_POINTER = b"version https://git-lfs."
_SIDES = {"1": "base", "2": "release", "3": "source"}  # by git's stage number


class ConflictContext:
    """Holds four trees: main before the pick (`base`) and after it (`source`), the `release`, and git's `merged`."""

    def __init__(self, git: Git, span: Span, onto: str, merge: Merge) -> None:
        self.git, self.stages = git, merge.stages
        self.base, self.source, self.release, self.merged = (Tree(git, name) for name in (*span, onto, merge.tree))
        self.written: dict[str, File | None] = {}  # by the resolutions so far
        entries = (entry for stages in merge.stages.values() for entry in stages.values())
        self._blobs = git.blobs(entry.id for entry in entries if entry.is_file)

    def sides(self, path: str) -> set[str]:
        """Returns which of "base", "release" and "source" have a version in the conflict."""
        return {_SIDES[stage] for stage in self.stages[path]}

    def text(self, entry: TreeEntry | None) -> str | None:
        """Returns a file's text, or None if it is absent, huge or not text."""
        if entry is None or not entry.is_file:
            return None
        if entry.id not in self._blobs:
            self._blobs |= self.git.blobs([entry.id])
        content = self._blobs[entry.id]
        if is_binary(content) or content.startswith(_LFS_POINTER) or len(content) > _LARGEST_TEXT:
            return None
        return to_text(content)

    def versions(self, path: str) -> FileVersions:
        """Returns the three versions of a file. One that is absent or not text is empty."""
        return FileVersions(*(self.text(entry) or "" for entry in self._entries(path)))

    def require_versions(self, path: str) -> FileVersions:
        """Returns the three versions of a file that both sides have as text. Raises NoRuleError for any other."""
        entries = self._entries(path)
        if not all(entries[1:]) or any(entry and self.text(entry) is None for entry in entries):
            raise NoRuleError("It is not a text file on both sides, or it is too large.")
        return self.versions(path)

    def require_mergeable(self, path: str) -> FileVersions:
        """Returns the three versions of a file that git merges as text. Raises NoRuleError for any other."""
        texts = self.require_versions(path)
        if self.text(self.merged.files.get(path)) == texts.release:
            raise NoRuleError("Its attributes keep git from merging it as text.")
        return texts

    def mode(self, path: str) -> str:
        base, release, source = (entry.mode if entry else "" for entry in self._entries(path))
        return release if source == base else source

    def current_file(self, path: str) -> File | None:
        """Returns a text file as the pick leaves it so far, or None if it still holds conflicts."""
        if path in self.written or path in self.stages:
            return self.written.get(path)
        entry = self.merged.files.get(path)
        text = self.text(entry)
        return File(entry.mode, text) if entry and text is not None else None

    def _entries(self, path: str) -> list[TreeEntry | None]:
        if path in self.stages:
            return [self.stages[path].get(stage) for stage in _SIDES]
        return [tree.files.get(path) for tree in (self.base, self.release, self.source)]
