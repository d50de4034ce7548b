"""Which of many landings a branch holds. Marks and lines are indexed once, and `presence` decides the doubtful ones."""

from collections.abc import Mapping, Sequence

from backport.patches import FilePatch, Patch
from backport.picking import presence
from backport.picking.lines import added_lines, essence, removed_lines, signature
from backport.picking.marks import Mark, Marks
from backport.repository import Commit, Repository
from backport.sequels.mainline import Landing
from backport_evidence.series import Step


class Holdings:
    def __init__(self, repository: Repository, head: str, own: list[Commit], patches: Mapping[str, Patch]) -> None:
        """`own` are the commits that only the branch has, newest first, and `patches` is what they did."""
        self._repository = repository
        self._patches = patches
        self._branch = presence.Branch(head, own, Marks(own))
        self._age = {commit.id: age for age, commit in enumerate(own)}
        # For each line of each file, the age of the newest commit that adds it, or that removes it.
        self._added: dict[tuple[str, str], int] = {}
        self._removed: dict[tuple[str, str], int] = {}
        self._lines: set[str] = set()
        for commit in reversed(own):
            for file in patches.get(commit.id, ()):
                added, removed = set(added_lines([file])), set(removed_lines([file]))
                self._added |= {(file.path, line): self._age[commit.id] for line in added - removed}
                self._removed |= {(file.path, line): self._age[commit.id] for line in removed - added}
                self._lines |= added | {f"-{line}" for line in removed}

    def carrier(self, landing: Landing, patch: Patch) -> presence.Trace | None:
        code = essence(patch)
        marks = self._branch.marks.of(landing.commit, landing.pr)
        copy = next((commit for commit, mark in marks.items() if mark == Mark.COPY), None)
        if copy and self._is_intact(code, copy):
            return presence.Trace(copy, True)
        lines = set().union(*(signature(file) for file in code))
        if not marks and not (lines and self._lines.issuperset(lines)):
            return None
        step = Step(landing.commit.id, "pending", landing.pr)
        return presence.trace_on(self._repository, self._branch, [step])

    def _is_intact(self, code: Patch, copy: Commit) -> bool:
        """Whether the copy has the very same hunks, and no later commit takes one of their lines back."""
        theirs, age = {file.path: file for file in self._patches.get(copy.id, ())}, self._age[copy.id]
        for file in code:
            if (
                file.path not in theirs
                or file.facts != theirs[file.path].facts
                or _hunks(file) != _hunks(theirs[file.path])
            ):
                return False
            for lines, index in ((added_lines([file]), self._removed), (removed_lines([file]), self._added)):
                if any(index.get((file.path, line), age) < age for line in lines):
                    return False
        return bool(code)


def _hunks(file: FilePatch) -> Sequence[object]:
    return [(hunk.removed, hunk.added) for hunk in file.hunks]
