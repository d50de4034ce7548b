"""Reads what the source branch and a release have each done since they parted, and matches the two."""

from collections.abc import Callable, Iterable

from backport.analysis.already_applied.detector import MOST_COMMITS, Detection, own_commits
from backport.analysis.followups.mainline import MergedChange, merged_changes
from backport.analysis.followups.release_index import ReleaseIndex
from backport.analysis.followups.search import FollowupSearch
from backport.analysis.followups.title_patterns import is_release_merge
from backport.git.background import in_background, map_in_threads
from backport.git.diff import first_parent_spans, paths_of
from backport.git.repository import Repository
from backport_evidence.text import count


class Divergence:
    def __init__(self, repository: Repository, source: str, target: str, announce: Callable[[str], None]) -> None:
        self.repository = repository
        later = merged_changes(repository, source, [target])
        # The fork is not the merge base, since some projects merge their releases back into the source branch.
        self.fork = next(iter(later[0].commit.parents), None) if later else source
        own = own_commits(repository, self.fork or source, target)
        announce(f"Reading {count(len(later), 'change')} of the source branch and {len(own)} of the release")
        spans = first_parent_spans(change.commit for change in later)
        listing = in_background(lambda: paths_of(repository.git, spans))
        self.release = ReleaseIndex(repository, target, own)
        self.search = FollowupSearch(repository, later)
        # A merge of the release back into the source branch has the release's lines, but is no change of its own.
        own_ids = {commit.id for commit in own}
        changes = [change for change in later if own_ids.isdisjoint(change.commit.parents[1:])]
        self.paths = {change: listing.result().get(change.commit.id, []) for change in changes}
        single = (change for change in changes if not is_release_merge(change.title))
        self.plausible = {change for change in single if self.release.is_worth_reading(change, self.paths[change])}
        self._detections: dict[MergedChange, Detection | None] = {}

    @property
    def complete(self) -> bool:
        """False if the clone is shallow, or a branch has too many commits to read."""
        longest = max(len(self.release.own), sum(len(change.commits) for change in self.paths))
        read = {commit.id for commit in self.release.own} | {change.commit.id for change in self.paths}
        return longest < MOST_COMMITS and read.isdisjoint(self.repository.shallow_commits())

    def seem_held(self, changes: Iterable[MergedChange]) -> list[MergedChange]:
        """Returns those that the release's markers or lines point to. That is cheap to tell, and no proof."""
        wanted = [change for change in changes if change in self.plausible]
        pairs = zip(wanted, self.search.patches(wanted), strict=True)
        return [change for change, patch in pairs if self.release.may_hold(change, patch)]

    def detect(self, changes: Iterable[MergedChange]) -> dict[MergedChange, Detection]:
        """Returns those of the source branch's changes that a commit of the release holds, resembles or names."""
        wanted = [change for change in changes if change in self.plausible]
        new = [change for change in wanted if change not in self._detections]
        pairs = zip(new, self.search.patches(new), strict=True)
        self._detections.update(zip(new, map_in_threads(lambda pair: self.release.detect(*pair), pairs), strict=True))
        return {change: found for change in wanted if (found := self._detections[change])}


def is_held(found: Detection) -> bool:
    """Returns whether the release has the change, or likely has a part of it."""
    return found.applied or bool(found.doubt and found.likely)
