"""Warnings for a series: the reverts and fixes of its PRs that it would leave behind."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from backport.analysis.already_applied import detector
from backport.analysis.already_applied.backport_markers import MarkerIndex
from backport.analysis.already_applied.prefilter import text_signals
from backport.analysis.followups.classify import OriginalChange
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.search import FollowupSearch
from backport.git.background import each_together
from backport.git.diff import Patch, change_in
from backport.git.merge_tree import span_of
from backport.git.repository import Commit, Repository
from backport_evidence.errors import GitError
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning, WarningKind


def followup_warnings(
    repository: Repository, steps: Sequence[Step], source: str, target: str
) -> dict[str, tuple[PickWarning, ...]]:
    """By the last source commit of each PR. `source` is the tip of the branch that they landed on."""
    try:
        return _warnings(repository, steps, source, target)
    except GitError as error:  # A partial clone may lack the later commits' files, which a pick does not need.
        notice = PickWarning(
            WarningKind.UNCHECKED, f"Later reverts and fixes could not be looked for: {str(error).splitlines()[-1]}"
        )
        return {step.source: (notice,) for step in steps}


def _warnings(
    repository: Repository, steps: Sequence[Step], source: str, target: str
) -> dict[str, tuple[PickWarning, ...]]:
    commits = [repository.commit(step.source) for step in steps]
    later = merged_changes(repository, source, [target, *_before_all(commits)]) if steps else []
    if not later:
        return {}
    search = FollowupSearch(repository, later)
    changes = dict(_changes(repository, steps, later, source))
    asked, numbers = {step.source for step in steps}, {step.pr for step in steps if step.pr}

    def is_asked(landing: MergedChange) -> bool:
        by_parts = bool(landing.parts) and all(part.id in asked for part in landing.parts)
        return landing.commit.id in asked or by_parts or (landing.pr in numbers and bool(landing.parts))

    found = {
        commit: [each for each in sequels if not is_asked(each.landing)]
        for commit, sequels in zip(changes, search.sequels(list(changes.values())), strict=True)
    }
    sequels = list({each.landing for own in found.values() for each in own})
    patches = zip(sequels, search.patches(sequels), strict=True)
    held = {landing for landing, patch in patches if _is_held(repository, landing, patch, steps[0].source, target)}
    return {commit: tuple(each.notice for each in own if each.landing not in held) for commit, own in found.items()}


def _before_all(commits: Sequence[Commit]) -> tuple[str, ...]:
    """Where the oldest of them starts, if their times leave no doubt. The release may be years older."""
    times = sorted((int(commit.committed.rpartition(" ")[2]), commit.parents[:1]) for commit in commits)
    return times[0][1] if len(times) == 1 or times[0][0] < times[1][0] else ()


def _changes(
    repository: Repository, steps: Sequence[Step], later: Sequence[MergedChange], source: str
) -> Iterator[tuple[str, OriginalChange]]:
    places = {commit.id: place for place, landing in enumerate(later) for commit in landing.commits}
    spans = {}
    for _, group in groupby(steps, lambda step: (step.pr, step.parts) if step.parts > 1 else step.source):
        own = list(group)
        place = places.get(own[-1].source)
        commits = tuple(repository.commit(step.source) for step in reversed(own))
        landed = place is not None or repository.git.is_ancestor(own[-1].source, source)
        if not landed or not commits[-1].parents:
            continue
        span = commits[-1].parents[0], commits[0].id
        if place is not None and own[-1].pr and later[place].pr == own[-1].pr and later[place].parts:
            commits, span = later[place].commits, span_of(repository, later[place].commit.id)
        spans[span] = own[-1].source, OriginalChange(commits, own[-1].pr, [], 0 if place is None else place + 1)
    patches = each_together(lambda span: change_in(repository, span), spans)
    for (commit, change), patch in zip(spans.values(), patches, strict=True):
        yield commit, change._replace(patch=patch)


def _is_held(repository: Repository, landing: MergedChange, patch: Patch, first: str, target: str) -> bool:
    own = detector.own_commits(repository, first, target)
    if not own or not (
        MarkerIndex(own).of(landing.commit, landing.pr) or text_signals(repository.git, patch, target).has_new
    ):
        return False
    found = detector.detect(repository, [Step(landing.commit.id, "pending", landing.pr)], target)
    return bool(found and found.applied)
