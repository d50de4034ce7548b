"""Walks a queue on commits that no ref points to, so that no file, index or ref changes."""

import re

from msgspec.structs import replace

from backport.git.conflicts import RELEASE
from backport.git.merge_tree import Merge, commit_like, merge, span_of
from backport.git.repository import Repository
from backport.picking.sequencer.prefetch import sequels_of, with_sequels
from backport.picking.sequencer.sequencer import Result, Walk
from backport.record.state import Batch, SeriesState
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few


class Rehearsal(Walk):
    """Goes past a conflict by assuming a resolution. The state and the batch must be the caller's to change."""

    def __init__(self, repository: Repository, state: SeriesState, batch: Batch) -> None:
        super().__init__(repository, state, batch)
        self._conflicted: dict[str, Step] = {}
        self._made: dict[str, str] = {}

    def rehearse(self) -> list[Step]:
        sequels = sequels_of(self._repository, self._batch)
        self.run()
        steps = (
            self._conflicted.get(step.source)
            or (replace(step, commit=self._made[step.source]) if step.outcome == "picked" else step)
            for step in self.done
        )
        return [with_sequels(step, sequels()) for step in steps]

    def _apply(self, step: Step, written: dict[str, str]) -> Result:
        repository, head = self._repository, self._batch.head
        merged = merge(repository, span_of(repository, step.applies), head, drivers=True)
        if not merged.clean:
            return merged
        return None if merged.tree == repository.git.tree_id(head) else self._commit(step, merged.tree)

    def _reword(self, step: Step, commit: str) -> str:
        return commit

    def _take(self, step: Step, merge: Merge, tree: str) -> None:
        from backport.picking.sequencer.conflict_handler import taken

        step = taken(self._repository.git, step, self._batch.head, step.conflicts, unreviewed=True)
        self._assume(self._checked(step.without_advice(), tree), tree)

    def _stop(self, step: Step, merge: Merge, tree: str) -> None:
        if len(self._batch.queue) > 1:
            step = step.with_warnings(_assumption(step))
        self._conflicted[step.source] = replace(
            step,
            conflicts=tuple(replace(each, path=self._as_picked(each.path, step, merge)) for each in step.conflicts),
        )
        self._assume(step.without_advice(), tree)

    def _assume(self, step: Step, tree: str) -> None:
        if tree == self._repository.git.tree_id(self._batch.head):
            self._settle_as("skipped", step, self._batch.head)
        else:
            self._settle_as("picked", step, self._commit(step, tree))

    def _as_picked(self, path: str, step: Step, merge: Merge) -> str:
        """git names a file that it sets aside after its side, which in a forecast is a made-up commit."""
        source = self._repository.commit(step.applies)
        side = "HEAD" if RELEASE in merge.stages[path] else f"{source.id[:7]} ({source.subject.replace('/', '_')})"
        return re.sub(r"~[0-9a-f]{40,64}$", lambda _: f"~{side}", path)

    def _commit(self, step: Step, tree: str) -> str:
        """With the source's author and the record, by which later steps may know it."""
        source = self._repository.commit(step.applies)
        self._made[step.source] = commit_like(
            self._repository.git, source, tree, [self._batch.head], self._message(step)
        )
        return self._made[step.source]


def _assumption(step: Step) -> PickWarning:
    open_ = [each for each in step.conflicts if not each.suggestion]
    lines = [each.path for each in open_ if each.kind in ("content", "add/add") and not each.detail]
    whole = [each.path for each in open_ if each.path not in lines]
    parts = ["the suggestions are taken"] if len(open_) < len(step.conflicts) else []
    parts += [f"its own lines win in {first_few(lines, 3)}"] if lines else []
    parts += [f"the release's side wins for {first_few(whole, 3)}"] if whole else []
    return PickWarning(
        WarningKind.ASSUMED, f"From here on, the plan assumes that {' and '.join(parts) or 'it is resolved'}."
    )
