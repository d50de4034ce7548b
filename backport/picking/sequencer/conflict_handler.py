"""What there is to say at a conflict: its causes, a way round it, and a resolution."""

import os
from collections.abc import Collection

from msgspec.structs import replace

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.git.background import Later
from backport.git.conflicts import digest_of
from backport.git.diff_summary import edits_between
from backport.git.merge_tree import Merge, one_sided, span_of
from backport.git.repository import Repository
from backport.picking.sequencer.alternative_orders import alternative_orders
from backport.record.state import Batch, SeriesState
from backport_evidence.model.backport import Conflict, Step, Suggested
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.storage.redaction import Redactor
from backport_validators.system.git import Git


class Advisor:
    def __init__(self, repository: Repository, state: SeriesState, batch: Batch) -> None:
        self._repository = repository
        self._state = state
        self._batch = batch
        start = state.series.base if batch.refresh else batch.head_before
        self._causes = CauseFinder(repository, start, batch.asked or batch.queue)

    def advise(self, step: Step, merge: Merge) -> tuple[Step, str]:
        """The step with all that, and the merged tree with whatever could be resolved."""
        explained = Later(lambda: self._explained(step, merge))
        suggested, tree = with_suggestions(self._repository, self._batch, step, merge)
        pairs = zip(suggested.conflicts, explained().conflicts, strict=True)
        conflicts = tuple(replace(one, caused_by=other.caused_by) for one, other in pairs)
        return replace(suggested, conflicts=conflicts).with_warnings(*explained().warnings), tree

    def _explained(self, step: Step, merge: Merge) -> Step:
        batch = self._batch
        causes = self._causes.of(step.applies, batch.head, merge.stages)
        step = replace(step, conflicts=tuple(replace(each, caused_by=causes[each.path]) for each in step.conflicts))
        if batch.advised:
            return step
        batch.advised = True
        return step.with_warnings(*alternative_orders(self._repository, self._state, batch, self._causes, step))


def with_suggestions(repository: Repository, batch: Batch, step: Step, merge: Merge) -> tuple[Step, str]:
    if batch.resolve == "none":
        return step, merge.tree
    from backport.resolving.suggestion import earlier_picks, suggest

    git = repository.git
    earlier = [] if step.replays or step.release_only else earlier_picks(repository, step.source)
    earlier = [commit for commit in earlier if not _was_clean(repository.commit(commit).message)]
    span = span_of(repository, step.applies)
    found = suggest(repository, span, batch.head, merge, resolver=batch.resolver, earlier=earlier)
    unchanged = one_sided(git, merge.tree, {path: merge.stages[path] for path in found.resolved}, "ours")

    def suggested(conflict: Conflict) -> Conflict:
        resolution = found.resolved.get(conflict.path)
        if resolution is None:
            return replace(conflict, suggestion=None, why_none=found.unresolved.get(conflict.path, ""))
        elsewhere = resolution.elsewhere
        options = ("-p", "--abbrev=7", "--no-renames", "--no-ext-diff", "--no-textconv", unchanged, found.tree)
        diff = git.text("--literal-pathspecs", "diff-tree", *options, "--", conflict.path, *elsewhere)
        suggestion = Suggested(resolution.rule, resolution.confidence, found.tree, diff, resolution.left_out, elsewhere)
        return replace(conflict, suggestion=suggestion, why_none="")

    # These may reach a commit message, with whatever the resolver printed.
    remarks = (
        PickWarning(WarningKind.RESOLVER, each)
        for each in Redactor(os.environ.items(), [repository.root]).deep(found.remarks)
    )
    return replace(step, conflicts=tuple(map(suggested, step.conflicts))).with_warnings(*remarks), found.tree


def _was_clean(message: str) -> bool:
    """Such a pick holds no resolution, and would only stand in the way of a surer rule."""
    return "\nBackport-Pick: " in message and "\nBackport-Conflict: " not in message


def taken(git: Git, step: Step, head: str, conflicts: Collection[Conflict], *, unreviewed: bool) -> Step:
    """The step, with the suggestions for `conflicts` as their resolutions."""
    trees = {conflict.suggestion.tree for conflict in conflicts if conflict.suggestion}
    edits = {tree: edits_between(git, head, tree) for tree in trees}

    def take(conflict: Conflict) -> Conflict:
        if not (suggestion := conflict.suggestion) or conflict not in conflicts:
            return conflict
        conflict = replace(
            conflict,
            resolution=suggestion.rule,
            confidence=suggestion.confidence,
            unreviewed=unreviewed,
            left_out=suggestion.left_out,
            elsewhere=suggestion.elsewhere,
        )
        return replace(conflict, digest=digest_of(conflict, edits[suggestion.tree]))

    return replace(step, conflicts=tuple(map(take, step.conflicts)))
