"""Ways round a series' conflicts: another order, or other PRs first. Each is tried before it is offered."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.analysis.conflict_causes.prerequisites import prerequisites
from backport.git.diff_summary import edits_of_commits
from backport.git.merge_tree import Merge, one_sided
from backport.git.repository import Repository
from backport.picking.sequencer.dry_run_applier import Rehearsal
from backport.picking.sequencer.prefetch import look_for
from backport.record.state import Batch, SeriesState
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import count


class _Trial(Rehearsal):
    """Only counts the conflicted files."""

    conflicts = 0

    def _meet_conflict(self, step: Step, merge: Merge) -> None:
        self.conflicts += len(merge.stages) or 1
        self._assume(step, one_sided(self._repository.git, merge.tree, merge.stages, "theirs"))

    def _checked(self, step: Step, result: str) -> Step:
        return step


def alternative_orders(
    repository: Repository, state: SeriesState, batch: Batch, causes: CauseFinder, stopped: Step
) -> list[PickWarning]:
    """`stopped` is the first step that conflicts, with its causes."""
    if batch.source_tip is None:
        return []
    notices = []
    steps = batch.asked
    merged = _as_merged(repository, batch, batch.source_tip)
    if _could_matter(repository, steps, merged):
        left = _conflicts(repository, state, batch, merged)
        if not left or left < _conflicts(repository, state, batch, steps):
            steps = merged
            result = f"leaves only {count(left, 'conflict')}" if left else "applies cleanly"
            command = _command(batch, [], steps)
            message = f"The PRs were merged in another order, which {result}: {command}"
            notices.append(PickWarning(WarningKind.ORDER, message, offers_command=True))
            if not left:
                return notices
    known = [cause for conflict in stopped.conflicts for cause in conflict.caused_by]
    if all(any(not cause.on_release for cause in conflict.caused_by) for conflict in stopped.conflicts):
        sources = [step.source for step in steps if step.source == stopped.source or _is_new(repository, batch, step)]
        if first := prerequisites(causes, sources, known, batch.source_tip):
            needed = ", ".join(f"#{ref}" if ref.isdecimal() and len(ref) < 12 else ref for ref in first)
            command = _command(batch, first, steps)
            message = f"With {needed} first, the series applies cleanly: {command}"
            notices.append(PickWarning(WarningKind.PREREQUISITES, message, offers_command=True))
    return notices


def _as_merged(repository: Repository, batch: Batch, source_tip: str) -> list[Step]:
    """A PR's commits stay together."""
    last = {batch.refs[step.source]: step.source for step in batch.asked}
    if len(last) < 2:
        return batch.asked
    tips = "".join(f"{commit}\n" for commit in (source_tip, *last.values(), f"^{batch.head_before}"))
    newest_first = repository.git.text("rev-list", "--topo-order", "--stdin", stdin=tips).split()
    age = {commit: position for position, commit in enumerate(newest_first)}
    return sorted(batch.asked, key=lambda step: -age.get(last[batch.refs[step.source]], len(age)))


def _could_matter(repository: Repository, asked: Sequence[Step], merged: Sequence[Step]) -> bool:
    """Whether the two orders differ for some file. It spares most series two trials."""
    if asked == merged:
        return False
    paths = edits_of_commits(repository.git, (step.source for step in asked))
    renames = any(
        line.startswith("\0(rename") for edits in paths.values() for lines in edits.values() for line in lines
    )
    return renames or any(
        [step for step in asked if path in paths[step.source]]
        != [step for step in merged if path in paths[step.source]]
        for path in {path for edits in paths.values() for path in edits}
    )


def _conflicts(repository: Repository, state: SeriesState, batch: Batch, steps: Sequence[Step]) -> int:
    asked = {step.source for step in steps}
    applied = [step for step in batch.applied if step.source not in asked]
    again = replace(batch, queue=list(steps), head=batch.head_before, applied=applied)
    trial = _Trial(repository, replace(state, unnoted=[]), again)
    trial.run()
    return trial.conflicts


def _is_new(repository: Repository, batch: Batch, step: Step) -> bool:
    found = look_for(repository, step, batch.head_before)()
    return not (found and found.applied)


def _command(batch: Batch, first: Sequence[str], steps: Sequence[Step]) -> str:
    refs = dict.fromkeys([*first, *(batch.refs[step.source] for step in steps)])
    return shlex.join(["backport", "cherry-pick", *refs, *batch.arguments])
