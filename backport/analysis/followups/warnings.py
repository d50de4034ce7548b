"""Warns of the reverts and fixes of a series' PRs that the series would leave behind."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from backport.analysis.already_applied import detector
from backport.analysis.already_applied.backport_markers import MarkerIndex
from backport.analysis.already_applied.prefilter import looks_applied
from backport.analysis.followups.classify import OriginalChange
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.search import FollowupSearch
from backport.git.diff import Patch, cache_patches, cached_patch, first_parent_spans
from backport.git.merge_tree import span_of
from backport.git.repository import Repository
from backport_evidence.errors import GitError
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind

_Warnings = dict[str, tuple[PickWarning, ...]]


def followup_warnings(repository: Repository, steps: Sequence[Step], source: str, target: str) -> _Warnings:
    """Returns warnings by the last source commit of each PR. `source` is the tip of the branch that they are from."""
    try:
        return _find_warnings(repository, steps, source, target) if steps else {}
    except GitError as error:  # A partial clone may lack the later commits' files, which a pick does not need.
        message = f"Later reverts and fixes could not be looked for: {str(error).splitlines()[-1]}"
        return {step.source: (PickWarning(WarningKind.UNCHECKED, message),) for step in steps}


def _find_warnings(repository: Repository, steps: Sequence[Step], source: str, target: str) -> _Warnings:
    # The picks need these too, so the sooner they are read the better.
    cache_patches(repository, first_parent_spans(repository.commit(step.source) for step in steps))
    history = merged_changes(repository, source, [target, *_parent_of_oldest(repository, steps)])
    if not history:
        return {}
    search = FollowupSearch(repository, history)
    originals = dict(_original_changes(repository, steps, history, source))
    commits, prs = {step.source for step in steps}, {step.pr for step in steps if step.pr}

    def is_in_series(change: MergedChange) -> bool:
        by_parts = change.pr in prs or all(part.id in commits for part in change.parts)
        return change.commit.id in commits or (bool(change.parts) and by_parts)

    found = dict(zip(originals, search.find(list(originals.values())), strict=True))
    later = list({followup.change for followups in found.values() for followup in followups})
    others = [change for change in later if not is_in_series(change)]
    patches = zip(others, search.patches(others), strict=True)
    left = {change for change, patch in patches if not _is_applied(repository, change, patch, steps[0].source, target)}
    return {key: tuple(followup.warning for followup in found[key] if followup.change in left) for key in found}


def _parent_of_oldest(repository: Repository, steps: Sequence[Step]) -> tuple[str, ...]:
    """Returns where the oldest step starts, if their times leave no doubt. The release may be years older."""
    commits = (repository.commit(step.source) for step in steps)
    (oldest, parent), *others = sorted((int(commit.committed.split(" ")[-1]), commit.parents[:1]) for commit in commits)
    return parent if all(oldest < time for time, _ in others) else ()


def _original_changes(
    repository: Repository, steps: Sequence[Step], history: Sequence[MergedChange], source: str
) -> Iterator[tuple[str, OriginalChange]]:
    """Yields the series' PRs that are on the source branch, each after its last source commit."""
    indexes = {commit.id: index for index, change in enumerate(history) for commit in change.commits}
    by_span = {}
    for _, group in groupby(steps, lambda step: (step.pr, step.parts) if step.parts > 1 else step.source):
        parts = list(group)
        last, index = parts[-1], indexes.get(parts[-1].source)
        commits = tuple(repository.commit(step.source) for step in reversed(parts))
        merged = index is not None or repository.git.is_ancestor(last.source, source)
        if not merged or not commits[-1].parents:
            continue
        span = commits[-1].parents[0], commits[0].id
        if index is not None and last.pr and history[index].pr == last.pr and history[index].parts:
            commits, span = history[index].commits, span_of(repository, history[index].commit.id)
        by_span[span] = last.source, OriginalChange(commits, last.pr, [], 0 if index is None else index + 1)
    cache_patches(repository, by_span)
    for span, (commit, change) in by_span.items():
        yield commit, change._replace(patch=cached_patch(repository, span))


def _is_applied(repository: Repository, change: MergedChange, patch: Patch, first: str, target: str) -> bool:
    """Returns whether the release has a follow-up. The costly detector is asked only if a cheap sign says so."""
    own = detector.own_commits(repository, first, target)
    marked = MarkerIndex(own).find(change.commit, change.pr)
    has_sign = own and (marked or looks_applied(repository.git, patch, target, or_lacks_old=False))
    return bool(has_sign) and detector.is_applied(repository, change.commit.id, change.pr, target)
