"""The Applier that makes commits which no ref points to, so that no file, index or ref changes."""

import re

from msgspec.structs import replace

from backport.git.conflicts import RELEASE
from backport.git.merge_tree import Merge, commit_like, merge_commit
from backport.picking.sequencer.queue import Queue
from backport.picking.worktree.files import FileModes
from backport.picking.worktree.suggestions import with_suggestions_taken
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few


class DryRunApplier:
    """Goes past each conflict by assuming a resolution. It changes the queue's state and batch in memory."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._repository = queue.repository
        self._conflicted: dict[str, Step] = {}  # by source commit
        self._commits: dict[str, str] = {}  # by source commit

    def forecast_for(self, settled: Step) -> Step:
        """Returns a settled step as a plan shows it: at its conflict if it had one, or else with its commit."""
        if settled.source in self._conflicted:
            return self._conflicted[settled.source]
        return replace(settled, commit=self._commits[settled.source]) if settled.outcome == "picked" else settled

    def apply(self, step: Step, written: FileModes) -> str | Merge | None:
        merged = merge_commit(self._repository, step.commit_to_pick, self._queue.batch.head)
        return self._commit(step, merged.tree) if merged.clean else merged

    def reword(self, step: Step, commit: str) -> str:
        return commit

    def take_suggestions(self, step: Step, merge: Merge, tree: str) -> None:
        git, head = self._repository.git, self._queue.batch.head
        step = with_suggestions_taken(git, step, head, step.conflicts, unreviewed=True)
        self.assume(self._queue.with_result_warnings(step.without_advice(), tree), tree)

    def stop(self, step: Step, merge: Merge, tree: str) -> None:
        if len(self._queue.batch.queue) > 1:
            step = step.with_warnings(_assumption_warning(step))
        conflicts = (replace(conflict, path=self._real_path(conflict.path, step, merge)) for conflict in step.conflicts)
        self._conflicted[step.source] = replace(step, conflicts=tuple(conflicts))
        self.assume(step.without_advice(), tree)

    def assume(self, step: Step, tree: str) -> None:
        """Settles a conflicted step as if it had been resolved to `tree`."""
        commit = self._commit(step, tree)
        self._queue.settle(step, "picked" if commit else "skipped", commit)

    def _real_path(self, path: str, step: Step, merge: Merge) -> str:
        """Returns the path as a real pick has it. git names a file that it sets aside after a commit, here made up."""
        source = self._repository.commit(step.commit_to_pick)
        side = "HEAD" if RELEASE in merge.stages[path] else f"{source.id[:7]} ({source.subject.replace('/', '_')})"
        return re.sub(r"~[0-9a-f]{40,64}$", lambda _: f"~{side}", path)

    def _commit(self, step: Step, tree: str) -> str | None:
        """Commits the tree if it changes anything, with the author and record by which later steps may know it."""
        git, head = self._repository.git, self._queue.batch.head
        if tree == git.tree_id(head):
            return None
        source = self._repository.commit(step.commit_to_pick)
        self._commits[step.source] = commit_like(git, source, tree, [head], self._queue.message_for(step))
        return self._commits[step.source]


def _assumption_warning(step: Step) -> PickWarning:
    unresolved = [conflict for conflict in step.conflicts if not conflict.suggestion]
    textual = [file.path for file in unresolved if file.kind in ("content", "add/add") and not file.detail]
    parts = []
    if len(unresolved) < len(step.conflicts):
        parts.append("the suggestions are taken")
    if textual:
        parts.append(f"its own lines win in {first_few(textual, 3)}")
    if others := [conflict.path for conflict in unresolved if conflict.path not in textual]:
        parts.append(f"the release's side wins for {first_few(others, 3)}")
    assumption = " and ".join(parts) or "it is resolved"
    return PickWarning(WarningKind.ASSUMED, f"From here on, the plan assumes that {assumption}.")
