"""Resolves a conflict as it was resolved when the same commit was picked onto another branch."""

from collections.abc import Iterator
from functools import cached_property

from backport.git import merge_tree, trailers
from backport.git.repository import Commit, Repository
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import File, NoRuleError, Proposal, describe_losses
from backport.resolving.rules.dispatch import BuiltinRules
from backport_evidence.errors import BackportError
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import SUBMODULE_MODE, TreeEntry


def earlier_picks(repository: Repository, source: str) -> list[str]:
    """Returns the commits on any branch that were picked from `source` and nothing else, newest first."""
    marked = ("--fixed-strings", f"--grep={trailers.picked_line(source)}")
    found = repository.log("--no-merges", *marked, "--branches", "--remotes", f"^{source}")
    # A pick has the lines of its source and one more. A commit with further lines squashes several picks.
    marks = repository.commit(source).message.count(trailers.PICKED_START) + 1 if found else 0
    return [commit.id for commit in found if commit.message.count(trailers.PICKED_START) == marks]


class EarlierPick:
    def __init__(self, repository: Repository, context: ConflictContext, commit: str) -> None:
        self._repository, self._context, self._commit = repository, context, commit
        self.name = f"the earlier pick {commit[:8]}"

    def propose(self, path: str) -> Proposal:
        context, repick = self._context, self._repick
        before, after = repick.base.files.get(path), repick.source.files.get(path)
        same_start = before == context.release.files.get(path)
        known = path in context.release.files or path in context.source.files
        new_conflicts = repick.stages.keys() - context.stages.keys()
        if not known or (before == after and not same_start) or new_conflicts:
            raise NoRuleError("The earlier pick does not fit.")
        unlikely = ""
        if same_start or path not in repick.stages:
            files = self._read({path: after if same_start else repick.merged.files.get(path)})
        else:
            merged = BuiltinRules(repick).propose(path)
            files, unlikely = dict(merged.files), merged.unlikely
        adapted = {other: entry for other, entry in self._adaptations.items() if other not in context.written}
        files = self._read(adapted) | files
        sure = same_start and not self._adaptations and not _is_guess(self._repository.commit(self._commit), path)
        return Proposal("earlier", sure, files, tuple(self._describe_losses(files)), unlikely)

    @cached_property
    def _repick(self) -> ConflictContext:
        """The earlier pick, picked onto this release."""
        span, onto = merge_tree.span_of(self._repository, self._commit), self._context.release.commit
        return ConflictContext(self._context.git, span, onto, merge_tree.merge(self._repository, span, onto))

    @cached_property
    def _adaptations(self) -> dict[str, TreeEntry | None]:
        """The files without a conflict that the earlier pick changed in another way than the source does."""
        context, repick = self._context, self._repick
        before, after = repick.base.files, repick.source.files
        changed = sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))
        results = {path: repick.merged.files.get(path) for path in changed if path not in context.stages}
        return {path: entry for path, entry in results.items() if entry != context.merged.files.get(path)}

    def _read(self, entries: dict[str, TreeEntry | None]) -> dict[str, File | None]:
        if any(entry and entry.mode == SUBMODULE_MODE for entry in entries.values()):
            raise NoRuleError("The earlier pick moves a submodule.")
        blobs = self._context.git.blobs(entry.id for entry in entries.values() if entry)
        return {path: File(entry.mode, to_text(blobs[entry.id])) if entry else None for path, entry in entries.items()}

    def _describe_losses(self, files: dict[str, File | None]) -> Iterator[str]:
        context = self._context
        for path, file in files.items():
            sentences = describe_losses(path, context.versions(path), file.text if file else "")
            wanted = context.source.files.get(path)
            has_lines = file and context.text(wanted)
            if not sentences and not has_lines and self._read({path: wanted})[path] != file:
                sentences = (f"{path} is as the earlier pick left it, not as on main.",)
            yield from sentences


def _is_guess(commit: Commit, path: str) -> bool:
    """Returns whether a rule resolved the file with low confidence, and nobody has looked."""
    try:
        record = trailers.parse(commit.message)
    except (ValueError, BackportError):
        return True
    conflicts = [conflict for step in record.steps for conflict in step.conflicts] if record else []
    return path in (conflict.path for conflict in conflicts if conflict.unreviewed and conflict.confidence != "high")
