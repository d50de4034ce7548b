"""What the source branch did to the changes that a release has, and which of its fixes the release lacks."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import ids_in, numbers_in
from backport.analysis.already_applied.detector import MOST_COMMITS, Detection, own_commits
from backport.analysis.followups.classify import Followup, OriginalChange
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.release_index import ReleaseIndex
from backport.analysis.followups.search import NEXT_LANDINGS, FollowupSearch
from backport.analysis.followups.title_patterns import is_bump, is_fix
from backport.analysis.source_lines import is_code
from backport.git.background import each_together, together
from backport.git.diff import first_parent_spans, paths_of
from backport.git.repository import Repository
from backport_evidence.text import count


class AffectedChange(NamedTuple):
    """A change on the release, with the sequels that the release lacks."""

    landing: MergedChange
    carrier: str  # the release's commit; the landing itself if the release was cut after it
    doubt: str  # why the release may have only a part of it
    sequels: list[Followup]


class MissingFix(NamedTuple):
    landing: MergedChange
    kind: str  # as a sequel's, or "fix"
    of: list[MergedChange]  # what it reverts or follows up
    doubt: str  # if a commit of the release looks like it, why that does not count


class Audit(NamedTuple):
    affected: list[AffectedChange]
    missing: list[MissingFix]
    complete: bool


def audit(repository: Repository, source: str, target: str, announce: Callable[[str], None]) -> Audit:
    later = merged_changes(repository, source, [target])
    if not later:
        return Audit([], [], True)
    # Not the merge base: some projects merge their releases back into the source branch.
    fork = next(iter(later[0].commit.parents), None)
    own = own_commits(repository, fork or source, target)
    announce(f"Reading {count(len(later), 'change')} of the source branch and {len(own)} of the release")
    paths, holdings, earlier = together(
        lambda: paths_of(repository.git, first_parent_spans(each.commit for each in later)),
        lambda: ReleaseIndex(repository, target, own),
        lambda: merged_changes(repository, fork) if fork else [],
    )
    search, is_named = FollowupSearch(repository, later), _naming(later)
    places = {landing: place for place, landing in enumerate(later)}
    plausible = {each for each in later if holdings.is_worth_reading(each, paths.get(each.commit.id, []))}
    read = [each for each in later if each in plausible and (not is_bump(each.title) or is_named(each))]
    changes = _inherited(search, earlier, is_named)
    for landing, patch in zip(read, search.patches(read), strict=True):
        if holdings.may_hold(landing, patch):
            changes[landing] = search.change_of(places[landing])
    announce(f"Looking for reverts and follow-ups of {count(len(changes), 'change')}")
    sequels = dict(zip(changes, search.sequels(list(changes.values())), strict=True))
    files = set(repository.git.fields("ls-tree", "-r", "-z", "--name-only", target))
    fixes = {each for each in later if is_fix(each.title) and _concerns(paths.get(each.commit.id, []), files)}
    traces: dict[MergedChange, Detection | None] = {
        each: Detection(each.commit, True) for each in changes if each not in places
    }

    def trace(asked: Iterable[MergedChange]) -> None:
        """It is costly, so it is asked only of fixes, sequels and the changes whose sequels are missing."""
        new = list(plausible.intersection(asked).difference(traces))
        found = each_together(lambda pair: holdings.trace(*pair), zip(new, search.patches(new), strict=True))
        traces.update(zip(new, found, strict=True))

    def is_there(landing: MergedChange) -> bool:
        return bool((found := traces.get(landing)) and found.applied)

    wanted = fixes.union(sequel.landing for each in sequels.values() for sequel in each)
    announce(f"Looking for {count(len(wanted), 'change')} on the release")
    trace(wanted)
    lacking = {landing: [each for each in sequels[landing] if not is_there(each.landing)] for landing in sequels}
    trace(filter(lacking.get, lacking))
    affected = []
    for landing in filter(lacking.get, lacking):
        if (found := traces.get(landing)) and (found.applied or (found.doubt and found.likely)):
            affected.append(AffectedChange(landing, found.commit.id, found.reservation, lacking[landing]))
    links = _by_sequel(affected)
    missing = []
    for landing in later:
        linked, found = links.get(landing, {}), traces.get(landing)
        if linked or (landing in fixes and not is_there(landing)):
            kind = max(linked.values(), key="reverted".__eq__, default="fix")
            missing.append(MissingFix(landing, kind, list(linked), found.reservation if found else ""))
    longest = max(len(own), sum(len(each.commits) for each in later))
    shallow = not repository.shallow_commits().isdisjoint(each.id for each in (*own, *(one.commit for one in later)))
    return Audit(affected, missing, longest < MOST_COMMITS and not shallow)


def _naming(later: list[MergedChange]) -> Callable[[MergedChange], bool]:
    """Tells whether one of them names a landing other than itself."""
    numbers: set[int | None] = set()
    ids: set[str] = set()
    for landing in later:
        words = landing.words
        numbers |= numbers_in(words) - {landing.pr}
        ids.update(each[:7] for each in ids_in(words))
    return lambda landing: landing.pr in numbers or any(commit.id[:7] in ids for commit in landing.commits)


def _inherited(
    search: FollowupSearch, earlier: list[MergedChange], is_named: Callable[[MergedChange], bool]
) -> dict[MergedChange, OriginalChange]:
    """From before the release was cut: the last few changes, and those that a later one names."""
    chosen = [*filter(is_named, earlier[:-NEXT_LANDINGS]), *earlier[-NEXT_LANDINGS:]]
    chosen = [each for each in chosen if each.commit.parents]
    patches = search.patches(chosen)
    return {each: OriginalChange(each.commits, each.pr, patch, 0) for each, patch in zip(chosen, patches, strict=True)}


def _by_sequel(affected: list[AffectedChange]) -> dict[MergedChange, dict[MergedChange, str]]:
    links: dict[MergedChange, dict[MergedChange, str]] = {}
    for each in affected:
        for sequel in each.sequels:
            links.setdefault(sequel.landing, {})[each.landing] = sequel.kind
    return links


def _concerns(paths: list[str], files: set[str]) -> bool:
    """Whether it changes code in a file that the release has."""
    return any(is_code(path) and path in files for path in paths)
