"""Reuses what was made of the same commit on another branch."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from backport.git import merge_tree, trailers
from backport.git.repository import Commit, Repository
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import File, NoRuleError, Proposal, shortfall
from backport.resolving.rules import dispatch
from backport_evidence.errors import BackportError
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import SUBMODULE_MODE, TreeEntry

_PICKED = "(cherry picked from commit "


def earlier_picks(repository: Repository, source: str) -> list[str]:
    """The commits on any branch that were picked from `source` and nothing else, newest first."""
    marked = ("--fixed-strings", f"--grep={trailers.picked_line(source)}")
    found = repository.log("--no-merges", *marked, "--branches", "--remotes", f"^{source}")
    marks = repository.commit(source).message.count(_PICKED) + 1 if found else 0
    return [commit.id for commit in found if commit.message.count(_PICKED) == marks]


class EarlierPick:
    def __init__(self, repository: Repository, scene: ConflictContext, commit: str) -> None:
        self._repository = repository
        self._scene = scene
        self._commit = commit

    def propose(self, path: str) -> Proposal:
        """Raises NoRuleError."""
        scene, again = self._scene, self._again
        was, made = again.base.files.get(path), again.source.files.get(path)
        same = was == scene.release.files.get(path)
        known = path in scene.release.files or path in scene.source.files
        if not known or (was == made and not same) or any(other not in scene.stages for other in again.stages):
            raise NoRuleError("The earlier pick does not fit.")
        if same or path not in again.stages:
            files = self._read({path: made if same else again.merged.files.get(path)})
        else:
            files = dict(dispatch.propose(again, path).files)
        adapted = {other: entry for other, entry in self._adaptations.items() if other not in scene.written}
        files = self._read(adapted) | files
        sure = same and not self._adaptations and not _is_guess(self._repository.commit(self._commit), path)
        return Proposal("earlier", sure, files, tuple(self._shortfalls(files)))

    @cached_property
    def _again(self) -> ConflictContext:
        """The earlier pick, picked onto this release."""
        span, onto = merge_tree.span_of(self._repository, self._commit), self._scene.release.commit
        return ConflictContext(self._scene.git, span, onto, merge_tree.merge(self._repository, span, onto))

    @cached_property
    def _adaptations(self) -> dict[str, TreeEntry | None]:
        """What it changed in files that do not conflict, other than as the source does."""
        scene, again = self._scene, self._again
        before, after = again.base.files, again.source.files
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        results = {path: again.merged.files.get(path) for path in changed if path not in scene.stages}
        return {path: entry for path, entry in results.items() if entry != scene.merged.files.get(path)}

    def _read(self, entries: dict[str, TreeEntry | None]) -> dict[str, File | None]:
        if any(entry and entry.mode == SUBMODULE_MODE for entry in entries.values()):
            raise NoRuleError("The earlier pick moves a submodule.")
        blobs = self._scene.git.blobs(entry.id for entry in entries.values() if entry)
        return {path: entry and File(entry.mode, to_text(blobs[entry.id])) for path, entry in entries.items()}

    def _shortfalls(self, files: dict[str, File | None]) -> Iterable[str]:
        scene = self._scene
        for path, file in files.items():
            sentences = shortfall(path, scene.versions(path), file.text if file else "")
            wanted = scene.source.files.get(path)
            if not sentences and not (file and scene.text(wanted)) and self._read({path: wanted})[path] != file:
                sentences = (f"{path} is as the earlier pick left it, not as on main.",)
            yield from sentences


def _is_guess(commit: Commit, path: str) -> bool:
    """Whether a rule resolved the file with low confidence, and nobody has looked."""
    with suppress(ValueError, BackportError):
        record = trailers.parse(commit.message)
        conflicts = [conflict for step in record.steps for conflict in step.conflicts] if record else []
        return any(each.path == path and each.unreviewed and each.confidence != "high" for each in conflicts)
    return True
