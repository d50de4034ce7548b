"""Chooses, in a refresh, between a step's source and the commit that the branch had for it."""

from msgspec.structs import replace

from backport.git.conflicts import digest_of
from backport.git.diff_summary import edits_between
from backport.git.merge_tree import merge_commit, span_of
from backport.git.repository import Repository
from backport.record.state import Refresh
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind


def choose_commit(repository: Repository, refresh: Refresh, step: Step, head: str, *, applied: bool) -> Step:
    """Sets `replays` to the earlier commit, which holds resolutions and amendments, unless those are of no more use."""
    earlier = refresh.steps.get(step.source)
    if earlier is None or earlier.commit is None:
        return step
    commit = earlier.commit
    step = replace(step, replays=None)
    by_git = merge_commit(repository, step.source, span_of(repository, commit)[0])
    changed = set(repository.changed_between(by_git.tree, commit))
    if by_git.clean and not changed:
        return step
    replayed = merge_commit(repository, commit, head)
    if replayed.clean and replayed.tree == repository.git.tree_id(head):
        return step  # The release has the resolution, which may be only a part of the source.
    if applied:
        dropped = f"The release has it now, so the adapted commit {commit[:8]} is left out."
        return step.with_warnings(PickWarning(WarningKind.RESOLUTION_DROPPED, dropped))
    # Its lines may come out otherwise here, which must not pass for a person's edit.
    edits = edits_between(repository.git, head, replayed.tree)
    conflicts = (replace(old, digest=digest_of(old, edits)) if old.digest else old for old in earlier.conflicts)
    refresh.steps[step.source] = replace(earlier, conflicts=tuple(conflicts))
    anew = merge_commit(repository, step.source, head)
    if not anew.clean or not earlier.conflicts:
        return replace(step, replays=commit)  # Only what has moved since can conflict with it.
    if anew.tree == replayed.tree:
        return step
    amended = changed - {path for conflict in earlier.conflicts for path in (conflict.path, *conflict.elsewhere)}
    by_hand = any(conflict.resolution == "manual" for conflict in earlier.conflicts)
    if amended or (by_hand and replayed.clean):
        kept = "It no longer conflicts, but its earlier resolution is kept."
        kept += " To take it whole, --drop it and pick it again."
        return replace(step, replays=commit).with_warnings(PickWarning(WarningKind.RESOLUTION_KEPT, kept))
    dropped = f"It no longer conflicts, so it is picked as it was merged, without the resolution in {commit[:8]}."
    return step.with_warnings(PickWarning(WarningKind.RESOLUTION_DROPPED, dropped))


def with_earlier_conflicts(step: Step, earlier: Step) -> Step:
    """Adds the resolutions that a replayed commit holds. A file's second one is no surer than its first."""
    new = {conflict.path: conflict for conflict in step.conflicts}
    for old in earlier.conflicts:
        now = new.setdefault(old.path, old)
        if now.digest and now is not old:
            confidence = "low" if old.confidence == "low" else now.confidence
            unreviewed = now.unreviewed or old.unreviewed
            left_out = tuple(dict.fromkeys(old.left_out + now.left_out))
            new[old.path] = replace(now, confidence=confidence, unreviewed=unreviewed, left_out=left_out)
            new[old.path] = replace(new[old.path], warnings=tuple(dict.fromkeys(old.warnings + now.warnings)))
    return replace(step, conflicts=tuple(new.values()), differences=step.differences or earlier.differences)
