"""What the source branch did to the changes that a release has, and which of its fixes the release lacks."""

from typing import NamedTuple

from backport.patches import Patch, patches_of
from backport.picking.forecast import span_of
from backport.picking.lines import essence, is_code
from backport.picking.presence import MOST_COMMITS, own_commits
from backport.repository import Repository
from backport.sequels.holdings import Holdings
from backport.sequels.judging import Change, Sequel
from backport.sequels.mainline import Landing, landings
from backport.sequels.search import NEXT_LANDINGS, Search
from backport.sequels.wording import is_fix


class Held(NamedTuple):
    landing: Landing
    carrier: str  # the release's commit; the landing itself if the release was cut after it
    whole: bool  # False if that commit claims it and may lack a part, or may have been undone
    sequels: list[Sequel]  # that the release lacks


class Missing(NamedTuple):
    landing: Landing
    kind: str  # as a sequel's, or "fix"
    of: list[Landing]  # what it reverts or follows up
    doubt: str  # if a commit of the release looks like it, why that does not count


class Audit(NamedTuple):
    held: list[Held]
    missing: list[Missing]
    cut_short: bool


def audit(repository: Repository, source: str, target: str) -> Audit:
    git = repository.git
    later = landings(repository, source, [target])
    own = own_commits(repository, source, target)
    search = Search(repository, later)
    patches = search.patches(later)
    spans = (span_of(repository, commit.id) for commit in own if len(commit.parents) == 1)
    holdings = Holdings(repository, target, own, patches_of(git, spans))
    traces = {landing: holdings.carrier(landing, patch) for landing, patch in zip(later, patches, strict=True)}
    carriers = {landing: found.commit.id for landing, found in traces.items() if found and found.applied}
    doubtful = {each: found.commit.id for each, found in traces.items() if found and found.doubt and found.likely}
    there = carriers | doubtful
    changes = _inherited(repository, search, source, target)
    changes |= {landing: search.change_of(place) for place, landing in enumerate(later) if landing in there}
    held, links = [], dict[Landing, list[tuple[Sequel, Landing]]]()
    for landing, sequels in zip(changes, search.sequels(list(changes.values())), strict=True):
        lacking = [each for each in sequels if each.landing not in carriers]
        if lacking or landing in carriers:
            held.append(Held(landing, there.get(landing, landing.commit.id), landing not in doubtful, lacking))
        for each in lacking:
            links.setdefault(each.landing, []).append((each, landing))
    files = set(git.fields("ls-tree", "-r", "-z", "--name-only", target))
    missing = []
    for landing, patch in zip(later, patches, strict=True):
        found, linked = traces[landing], links.get(landing, [])
        if linked or (landing not in carriers and is_fix(landing.title) and _concerns(patch, files)):
            kind = max((sequel.kind for sequel, _ in linked), key="reverted".__eq__, default="fix")
            doubt = f"{found.commit.id[:8]} looks like it, but {found.doubt}" if found and found.doubt else ""
            missing.append(Missing(landing, kind, [each for _, each in linked], doubt))
    read = max(len(own), sum(len(each.commits) for each in later))
    return Audit(held, missing, read >= MOST_COMMITS)


def _inherited(repository: Repository, search: Search, source: str, target: str) -> dict[Landing, Change]:
    """From before the release was cut: the last few changes, and those that a later one names."""
    fork = repository.git.attempt("merge-base", source, target).text
    shared = landings(repository, fork) if fork else []
    named = search.named.keys()
    chosen = [
        each
        for age, each in enumerate(reversed(shared))
        if each.commit.parents
        and (age < NEXT_LANDINGS or f"#{each.pr}" in named or any(commit.id[:7] in named for commit in each.commits))
    ][::-1]
    patches = search.patches(chosen)
    return {each: Change(each.commits, each.pr, patch, 0) for each, patch in zip(chosen, patches, strict=True)}


def _concerns(patch: Patch, files: set[str]) -> bool:
    """Whether it changes code in a file that the release has."""
    return any(is_code(file.path) and file.old_path in files for file in essence(patch))
