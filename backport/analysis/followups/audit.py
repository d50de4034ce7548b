"""Finds what the source branch did to the changes that a release has, and which of its fixes the release lacks."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import ids_in, numbers_in
from backport.analysis.already_applied.detector import MOST_COMMITS, Detection, own_commits
from backport.analysis.followups.classify import Followup, OriginalChange
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.release_index import ReleaseIndex
from backport.analysis.followups.search import NEXT_CHANGES, FollowupSearch
from backport.analysis.followups.title_patterns import is_bump, is_fix
from backport.analysis.source_lines import is_code
from backport.git.background import in_background, map_in_threads
from backport.git.diff import first_parent_spans, paths_of
from backport.git.repository import Repository
from backport_evidence.text import count


class AffectedChange(NamedTuple):
    """A change on the release, with the follow-ups that the release lacks."""

    change: MergedChange
    carrier: str  # the release's commit; the change itself if the release was cut after it
    doubt: str  # why the release may have only a part of it
    followups: list[Followup]


class MissingFix(NamedTuple):
    change: MergedChange
    kind: str  # as a follow-up's, or "fix"
    of: list[MergedChange]  # what it reverts or follows up
    doubt: str  # if a commit of the release looks like it, why that does not count


class Audit(NamedTuple):
    affected: list[AffectedChange]
    missing: list[MissingFix]
    complete: bool  # False if the clone is shallow, or a branch has too many commits to read


def audit(repository: Repository, source: str, target: str, announce: Callable[[str], None]) -> Audit:
    later = merged_changes(repository, source, [target])
    if not later:
        return Audit([], [], True)
    # The fork is not the merge base, since some projects merge their releases back into the source branch.
    fork = next(iter(later[0].commit.parents), None)
    own = own_commits(repository, fork or source, target)
    announce(f"Reading {count(len(later), 'change')} of the source branch and {len(own)} of the release")
    listing = in_background(lambda: paths_of(repository.git, first_parent_spans(change.commit for change in later)))
    reading = in_background(lambda: merged_changes(repository, fork) if fork else [])
    release = ReleaseIndex(repository, target, own)
    paths, earlier = listing.result(), reading.result()
    search = FollowupSearch(repository, later)
    plausible = {change for change in later if release.is_worth_reading(change, paths.get(change.commit.id, []))}
    originals = _original_changes(search, release, earlier, plausible)
    announce(f"Looking for reverts and follow-ups of {count(len(originals), 'change')}")
    followups = dict(zip(originals, search.find(list(originals.values())), strict=True))
    code = set(filter(is_code, repository.git.fields("ls-tree", "-r", "-z", "--name-only", target)))
    fixes = {change for change in later if is_fix(change.title) and code.intersection(paths.get(change.commit.id, []))}
    inherited = originals.keys() - later
    detections: dict[MergedChange, Detection | None] = {change: Detection(change.commit, True) for change in inherited}

    def detect(changes: Iterable[MergedChange]) -> None:
        """Fills `detections`. It is costly, so it gets only fixes, follow-ups and the changes that lack those."""
        new = list(plausible.intersection(changes).difference(detections))
        found = map_in_threads(lambda pair: release.detect(*pair), zip(new, search.patches(new), strict=True))
        detections.update(zip(new, found, strict=True))

    wanted = fixes.union(followup.change for found in followups.values() for followup in found)
    announce(f"Looking for {count(len(wanted), 'change')} on the release")
    detect(wanted)
    applied = {change for change, found in detections.items() if found and found.applied}
    lacking = {change: [item for item in followups[change] if item.change not in applied] for change in followups}
    detect(change for change in lacking if lacking[change])
    affected = []
    kinds: dict[MergedChange, dict[MergedChange, str]] = {}  # for each follow-up, what it is to each affected change
    for change in lacking:
        if lacking[change] and (found := detections.get(change)) and (found.applied or (found.doubt and found.likely)):
            affected.append(AffectedChange(change, found.commit.id, found.explanation, lacking[change]))
            for followup in lacking[change]:
                kinds.setdefault(followup.change, {})[change] = followup.kind
    missing = []
    for change in later:
        follows, found = kinds.get(change, {}), detections.get(change)
        if follows or (change in fixes and change not in applied):
            kind = "reverted" if "reverted" in follows.values() else next(iter(follows.values()), "fix")
            missing.append(MissingFix(change, kind, list(follows), found.explanation if found else ""))
    longest = max(len(own), sum(len(change.commits) for change in later))
    read = {commit.id for commit in own} | {change.commit.id for change in later}
    return Audit(affected, missing, longest < MOST_COMMITS and read.isdisjoint(repository.shallow_commits()))


def _original_changes(
    search: FollowupSearch, release: ReleaseIndex, earlier: list[MergedChange], plausible: set[MergedChange]
) -> dict[MergedChange, OriginalChange]:
    """Returns the changes that the release has, or may have, and whose follow-ups are worth looking for."""
    numbers = {number for change in search.history for number in numbers_in(change.words) if number != change.pr}
    ids = {commit_id[:7] for change in search.history for commit_id in ids_in(change.words)}

    def is_named(change: MergedChange) -> bool:
        return change.pr in numbers or any(commit.id[:7] in ids for commit in change.commits)

    # From before the release was cut, these are the last few changes and those that a later one names.
    inherited = [*filter(is_named, earlier[:-NEXT_CHANGES]), *earlier[-NEXT_CHANGES:]]
    inherited = [change for change in inherited if change.commit.parents]
    patches = zip(inherited, search.patches(inherited), strict=True)
    originals = {change: OriginalChange(change.commits, change.pr, patch, 0) for change, patch in patches}
    indexes = {change: index for index, change in enumerate(search.history) if change in plausible}
    candidates = [change for change in indexes if not is_bump(change.title) or is_named(change)]
    for change, patch in zip(candidates, search.patches(candidates), strict=True):
        if release.may_hold(change, patch):
            originals[change] = search.change_at(indexes[change])
    return originals
