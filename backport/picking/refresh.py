"""Makes the batch that picks a backport again, on the release as it is now."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from backport.git import trailers
from backport.git.branches import Tip
from backport.git.pr_refs import Ref, parse_refs
from backport.git.repository import Commit, Repository
from backport.picking.pr_lookup import PrLookup, SourceChange
from backport.picking.request import PickOptions, new_batch
from backport.record.placeholder import is_placeholder
from backport.record.reader import CurrentBackport, all_steps, find_reverts, require_current
from backport.record.state import Batch, Refresh
from backport.record.warnings import is_in_force, is_same_change
from backport_evidence.errors import GitError, GitHubError, RefusedError
from backport_evidence.model.backport import Backport, Pick, Step
from backport_evidence.model.warnings import WarningKind

# A refresh keeps these warnings. The others depend on the release, and are worked out again.
_LASTING = (WarningKind.UNMERGED, WarningKind.PICKED_AS_ONE, WarningKind.MERGE_CHANGES, WarningKind.MAYBE_REBASED)
_ChangesByLabel = dict[str, SourceChange]


def plan_refresh(
    repository: Repository, current: CurrentBackport, drop: Sequence[str], options: PickOptions
) -> tuple[Batch | None, Tip, list[str]]:
    """Returns the batch, or None if nothing would change, with the release's tip and remarks for the user."""
    refs, remarks = parse_refs(repository, drop), []
    try:
        for name in (current.backport.onto, current.backport.source):
            current.branches.fetch(name)
    except GitError:
        remarks.append(f"{current.branches.remote} could not be reached, so this clone's branches were used.")
    backport, state, branches = require_current(repository)  # What was fetched may move its base.
    commits = repository.log("--reverse", "--topo-order", f"{backport.base}..{backport.head}")
    dropped = _commits_to_drop(repository, backport, commits, refs)
    target = branches.require_release(backport.onto, "the remote")
    if repository.git.is_ancestor(target.commit, backport.base):
        target = target._replace(commit=backport.base)
    source = branches.find(backport.source) or target
    lookup = PrLookup(repository, branches, source, target.commit, allow_unmerged=False)
    carried = _carried_commits(backport)
    merged = {}
    for pick in backport.picks:
        change = _merged_since(lookup, pick, dropped)
        if change and carried.isdisjoint(step.commit for step in pick.steps):
            merged[pick.label] = change
        elif change:
            advice = "--drop it, and pick it again."
            remarks.append(f"{pick.label} has been merged, but was squashed or reverted here. {advice}")
    if target.commit == backport.base and not dropped and not merged:
        return None, target, remarks

    earlier = {step.source: step for step in all_steps(backport)}
    for pick in backport.picks:
        if change := merged.get(pick.label):
            same = is_same_change(repository, pick, change.commits)
            how = "" if same else " with other content"
            remarks.append(f"{pick.label} has been merged{how}, and is picked as it landed.")
            if same and len(pick.steps) == len(change.commits) == 1:
                earlier[change.commits[0]] = pick.steps[0]
    remarks += [f"The merge commit {commit.id[:8]} is not repeated." for commit in commits if len(commit.parents) > 1]
    steps = list({step.source: step for step in _queue_steps(repository, backport, commits, dropped, merged)}.values())
    batch = new_batch(repository, steps, list(merged.values()), target.commit, lookup.source, options)
    batch.spans = dict(pr_spans(repository, backport, dropped, merged)) | batch.spans
    batch.head_before, batch.unnoted_before = backport.head, list(state.unnoted)
    batch.claim_advice()  # A refresh keeps the branch's order, so no other order is offered.
    signature = repository.signature()
    batch.signoff = any(trailers.is_signed_off(commit.message, signature) for commit in commits)
    batch.refresh = Refresh(state.series, {source: replace(step, hunks=()) for source, step in earlier.items()})
    return batch, target, remarks


def _commits_to_drop(repository: Repository, backport: Backport, commits: list[Commit], refs: list[Ref]) -> set[str]:
    """Returns the source commits and branch commits that `refs` name. A reverted pick takes its revert along."""
    steps = all_steps(backport)
    dropped: set[str] = set()
    for ref in refs:
        named = [step for step in steps if (step.pr == ref.pr if ref.pr else ref.commit in (step.source, step.commit))]
        found = {commit for step in named for commit in (step.source, step.commit) if commit}
        found |= {own.commit for own in backport.release_only if own.commit == ref.commit}
        if not found:
            name = ref.commit[:8] if ref.commit else f"#{ref.pr}"
            listed = ", ".join(pick.label for pick in backport.picks) or "no picks"
            raise RefusedError(f"{name} is not in this backport.", hint=f"It has {listed}.")
        dropped |= found
    for step in steps:
        if step.commit in dropped and step.source not in dropped:
            hint = f"Drop {step.label} as well, then pick it again."
            raise RefusedError(f"Commit {str(step.commit)[:8]} holds {step.label} too.", hint=hint)
    reverts = find_reverts(repository, commits, {step.commit for step in steps})
    for commit in commits:  # Oldest first, so that the revert of a revert goes too.
        if commit.id in dropped and commit.id in reverts:
            dropped.add(reverts[commit.id])
    return dropped


def _carried_commits(backport: Backport) -> set[str]:
    """Returns the commits that hold several picks or a reverted one. They are carried over, record and all."""
    steps = all_steps(backport)
    held = Counter(step.commit for step in steps)
    return {step.commit for step in steps if step.commit and (held[step.commit] > 1 or not is_in_force(step))}


def _merged_since(lookup: PrLookup, pick: Pick, dropped: set[str]) -> SourceChange | None:
    """Returns the landed change of a PR that was picked unmerged. One that is still open stays as it was picked."""
    if pick.unmerged and dropped.isdisjoint(step.source for step in pick.steps):
        with suppress(RefusedError, GitHubError, GitError):
            return lookup.find_changes([Ref(pick.pr) if pick.pr else Ref(commit=pick.steps[0].source)])[0]
    return None


def _queue_steps(
    repository: Repository, backport: Backport, commits: list[Commit], dropped: set[str], merged: _ChangesByLabel
) -> Iterator[Step]:
    """Yields the steps to pick again, in the branch's order."""
    steps = [step for step in all_steps(backport) if step.source not in dropped]
    noted = [step for step in steps if not step.commit]
    carried = _carried_commits(backport)

    def requeue(step: Step) -> list[Step]:
        if change := merged.get(step.label):
            return [replace(landed, note=step.note) for landed in change.steps()]
        if step.outcome == "skipped" or not repository.git.commit_id(step.source):
            return [step]
        warnings = tuple(warning for warning in step.warnings if warning.kind in _LASTING)
        return [Step(step.source, "pending", step.pr, step.title, step.parts, note=step.note, warnings=warnings)]

    for commit in commits:
        held = [step for step in steps if step.commit == commit.id]
        while held and noted and steps.index(noted[0]) < steps.index(held[0]):
            yield from requeue(noted.pop(0))
        if commit.id in dropped or len(commit.parents) > 1 or is_placeholder(repository, commit):
            continue
        if held and commit.id not in carried and (held[0].label in merged or repository.git.commit_id(held[0].source)):
            yield from requeue(held[0])
        else:  # Also a pick whose source this clone lacks.
            yield Step(commit.id, "pending", title=commit.subject, release_only=True)
    for step in noted:
        yield from requeue(step)


def pr_spans(
    repository: Repository, backport: Backport, dropped: set[str], merged: _ChangesByLabel
) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yields the spans of whole PRs of several commits, so that a release that has squashed one is seen to have it."""
    for pick in backport.picks:
        sources = [step.source for step in pick.steps]
        whole = len(sources) == pick.steps[0].parts and all(step.outcome != "skipped" for step in pick.steps)
        if whole and len(sources) > 1 and pick.label not in merged and dropped.isdisjoint(sources):
            listing = repository.git.attempt("rev-list", "--reverse", f"{sources[0]}^..{sources[-1]}")
            if listing.text.split() == sources:
                yield sources[0], (repository.commit(sources[0]).parents[0], sources[-1])
