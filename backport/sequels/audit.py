"""What the source branch did to the changes that a release has, and which of its fixes the release lacks."""

from typing import NamedTuple

from backport.patches import Patch
from backport.picking.lines import essence, is_code
from backport.picking.marks import ids_in, numbers_in
from backport.picking.presence import MOST_COMMITS, Trace, own_commits
from backport.repository import Repository
from backport.sequels.holdings import Holdings
from backport.sequels.judging import Change, Sequel
from backport.sequels.mainline import Landing, landings
from backport.sequels.search import NEXT_LANDINGS, Search
from backport.sequels.wording import is_fix


class Affected(NamedTuple):
    """A change on the release, with the sequels that the release lacks."""

    landing: Landing
    carrier: str  # the release's commit; the landing itself if the release was cut after it
    doubt: str  # why the release may have only a part of it
    sequels: list[Sequel]


class Missing(NamedTuple):
    landing: Landing
    kind: str  # as a sequel's, or "fix"
    of: list[Landing]  # what it reverts or follows up
    doubt: str  # if a commit of the release looks like it, why that does not count


class Audit(NamedTuple):
    affected: list[Affected]
    missing: list[Missing]
    complete: bool


def audit(repository: Repository, source: str, target: str) -> Audit:
    later = landings(repository, source, [target])
    if not later:
        return Audit([], [], True)
    # Not the merge base: some projects merge their releases back into the source branch.
    fork = next(iter(later[0].commit.parents), None)
    own = own_commits(repository, fork or source, target)
    search, holdings = Search(repository, later), Holdings(repository, target, own)
    patches = dict(zip(later, search.patches(later), strict=True))
    traces: dict[Landing, Trace | None] = {}

    def trace(landing: Landing) -> Trace | None:
        """It is costly, so it is asked only of fixes, sequels and the changes that have sequels."""
        if landing not in traces:
            traces[landing] = holdings.trace(landing, patches[landing])
        return traces[landing]

    def is_there(landing: Landing) -> bool:
        return bool((found := trace(landing)) and found.applied)

    backports = [place for place, each in enumerate(later) if holdings.may_hold(each, patches[each])]
    changes = _inherited(repository, search, later, fork)
    changes |= {later[place]: search.change_of(place) for place in backports}
    affected = []
    for landing, sequels in zip(changes, search.sequels(list(changes.values())), strict=True):
        if lacking := [each for each in sequels if not is_there(each.landing)]:
            found = trace(landing) if landing in patches else Trace(landing.commit, True)
            if found and (found.applied or (found.doubt and found.likely)):
                affected.append(Affected(landing, found.commit.id, found.reservation, lacking))
    files = set(repository.git.fields("ls-tree", "-r", "-z", "--name-only", target))
    links = _by_sequel(affected)
    missing = []
    for landing in later:
        linked = links.get(landing, {})
        if linked or (is_fix(landing.title) and _concerns(patches[landing], files) and not is_there(landing)):
            kind = max(linked.values(), key="reverted".__eq__, default="fix")
            found = trace(landing)
            missing.append(Missing(landing, kind, list(linked), found.reservation if found else ""))
    read = max(len(own), sum(len(each.commits) for each in later))
    shallow = not repository.shallow_commits().isdisjoint(each.id for each in (*own, *(one.commit for one in later)))
    return Audit(affected, missing, read < MOST_COMMITS and not shallow)


def _inherited(repository: Repository, search: Search, later: list[Landing], fork: str | None) -> dict[Landing, Change]:
    """From before the release was cut: the last few changes, and those that a later one names."""
    words = "\n".join(each.words for each in later)
    numbers, ids = numbers_in(words), {each[:7] for each in ids_in(words)}
    chosen = [
        each
        for age, each in enumerate(reversed(landings(repository, fork) if fork else []))
        if each.commit.parents
        and (age < NEXT_LANDINGS or each.pr in numbers or any(commit.id[:7] in ids for commit in each.commits))
    ][::-1]
    patches = search.patches(chosen)
    return {each: Change(each.commits, each.pr, patch, 0) for each, patch in zip(chosen, patches, strict=True)}


def _by_sequel(affected: list[Affected]) -> dict[Landing, dict[Landing, str]]:
    links: dict[Landing, dict[Landing, str]] = {}
    for each in affected:
        for sequel in each.sequels:
            links.setdefault(sequel.landing, {})[each.landing] = sequel.kind
    return links


def _concerns(patch: Patch, files: set[str]) -> bool:
    """Whether it changes code in a file that the release has."""
    return any(is_code(file.path) and file.old_path in files for file in essence(patch))
