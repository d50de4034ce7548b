"""Finds ways round a series' conflicts: another order, or other PRs first. Each is tried before it is offered."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.analysis.conflict_causes.prerequisites import prerequisites
from backport.git.diff_summary import edits_of_commits, file_facts
from backport.git.merge_tree import Merge, one_sided
from backport.git.repository import Repository
from backport.picking.sequencer.dry_run_applier import DryRunApplier
from backport.picking.sequencer.prefetch import detect_applied
from backport.picking.sequencer.queue import Queue
from backport.picking.sequencer.sequencer import Sequencer
from backport.record.state import Batch
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import count


def alternative_orders(queue: Queue, finder: CauseFinder, stopped: Step) -> list[PickWarning]:
    """Returns a warning with a command for each way round. `stopped` is the first conflicted step, with its causes."""
    repository, batch = queue.repository, queue.batch
    if batch.source_tip is None:
        return []
    warnings, steps = [], batch.asked
    merged = _in_merge_order(repository, batch, batch.source_tip)
    if merged != steps and _order_could_matter(repository, steps, merged):
        left = _count_conflicts(queue, merged)
        if not left or left < _count_conflicts(queue, steps):
            steps = merged
            result = f"leaves only {count(left, 'conflict')}" if left else "applies cleanly"
            message = f"The PRs were merged in another order, which {result}: {_command(batch, [], steps)}"
            warnings.append(PickWarning(WarningKind.ORDER, message, offers_command=True))
            if not left:
                return warnings
    known = [cause for conflict in stopped.conflicts for cause in conflict.caused_by]
    if all(any(not cause.on_release for cause in conflict.caused_by) for conflict in stopped.conflicts):
        sources = [step.source for step in steps if step.source == stopped.source or not _was_applied(queue, step)]
        if first := prerequisites(finder, sources, known, batch.source_tip):
            needed = ", ".join(f"#{ref}" if ref.isdecimal() and len(ref) < 12 else ref for ref in first)
            message = f"With {needed} first, the series applies cleanly: {_command(batch, first, steps)}"
            warnings.append(PickWarning(WarningKind.PREREQUISITES, message, offers_command=True))
    return warnings


def _in_merge_order(repository: Repository, batch: Batch, source_tip: str) -> list[Step]:
    """Returns the batch's steps in the order in which they landed. A PR's commits stay together."""
    last = {batch.refs[step.source]: step.source for step in batch.asked}
    if len(last) < 2:
        return batch.asked
    tips = "".join(f"{commit}\n" for commit in (source_tip, *last.values(), f"^{batch.head_before}"))
    newest_first = repository.git.text("rev-list", "--topo-order", "--stdin", stdin=tips).split()
    age = {commit: position for position, commit in enumerate(newest_first)}
    return sorted(batch.asked, key=lambda step: -age.get(last[batch.refs[step.source]], len(age)))


def _order_could_matter(repository: Repository, asked: Sequence[Step], merged: Sequence[Step]) -> bool:
    """Returns whether the two orders may differ for some file. This spares most series two dry runs."""
    edits = edits_of_commits(repository.git, (step.source for step in asked))
    if any(fact.startswith("(rename") for _, fact in file_facts(edits.values())):
        return True

    def touching(path: str, steps: Sequence[Step]) -> list[Step]:
        return [step for step in steps if path in edits[step.source]]

    return any(touching(path, asked) != touching(path, merged) for path in set().union(*edits.values()))


def _count_conflicts(queue: Queue, steps: Sequence[Step]) -> int:
    """Returns how many files conflict in a dry run of `steps`, from where the batch began."""
    asked = {step.source for step in steps}
    applied = [step for step in queue.batch.applied if step.source not in asked]
    batch = replace(queue.batch, queue=list(steps), head=queue.batch.head_before, applied=applied)
    trial = Queue(queue.repository, replace(queue.state, unnoted=[]), batch, dry_run=True)
    applier = DryRunApplier(trial)
    counts = []

    def count_and_go_on(step: Step, merge: Merge) -> None:
        counts.append(len(merge.stages) or 1)
        applier.assume(step, one_sided(queue.repository.git, merge.tree, merge.stages, "theirs"))

    Sequencer(trial, applier, count_and_go_on, check_names=False).run()
    return sum(counts)


def _was_applied(queue: Queue, step: Step) -> bool:
    found = detect_applied(queue.repository, step, queue.batch.head_before).result()
    return found is not None and found.applied


def _command(batch: Batch, first: Sequence[str], steps: Sequence[Step]) -> str:
    refs = dict.fromkeys([*first, *(batch.refs[step.source] for step in steps)])
    return shlex.join(["backport", "cherry-pick", *refs, *batch.arguments])
