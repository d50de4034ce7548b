"""Finds the later PRs that revert a change or fix it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from backport.analysis.followups.classify import Followup, OriginalChange, classify
from backport.analysis.followups.line_overlap import done, opposed, takes_back
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import is_fix, is_upkeep
from backport.analysis.source_lines import essence
from backport.git.diff import Patch, first_parent_spans, patches_of
from backport.git.repository import Repository

# A PR that names a change is found at any distance. One that does not must be among the next few, or the next fixes.
NEXT_LANDINGS = 30
_NEXT_FIXES = 100


class FollowupSearch:
    def __init__(self, repository: Repository, landings: Sequence[MergedChange]) -> None:
        self._repository = repository
        self._landings = landings
        self._patches: dict[str, Patch] = {}

    def patches(self, landings: Sequence[MergedChange]) -> list[Patch]:
        unread = [each.commit.id for each in landings if each.commit.id not in self._patches]
        self._patches |= {commit: [] for commit in unread} | self._read(unread)
        return [self._patches[each.commit.id] for each in landings]

    def sequels(self, changes: Sequence[OriginalChange]) -> list[list[Followup]]:
        """For each change. One diff for them all, limited to their files, tells which landings are worth reading."""
        changes = [change._replace(patch=_without_settings(change.patch)) for change in changes]
        nearby = [self._nearby(change) for change in changes]
        paths = {file.path for change in changes for file in essence(change.patch)}
        unread = {self._landings[each].commit.id for places in nearby for each in places} - self._patches.keys()
        glimpses = self._read(sorted(unread), paths) | self._patches if paths else {}
        opposites = {each: opposed(glimpses.get(self._landings[each].commit.id, [])) for each in set().union(*nearby)}
        suspects = []
        for change, places in zip(changes, nearby, strict=True):
            edits = done(essence(change.patch))
            alike = {each for each in places if not edits.isdisjoint(opposites[each])}
            suspects.append(sorted(alike | self._naming(change)))
        self.patches([self._landings[each] for each in set().union(*suspects)])
        return [list(self._in_force(*each)) for each in zip(changes, suspects, strict=True)]

    def change_of(self, place: int) -> OriginalChange:
        landing = self._landings[place]
        return OriginalChange(landing.commits, landing.pr, self.patches([landing])[0], place + 1)

    def _in_force(self, change: OriginalChange, suspects: list[int]) -> Iterator[Followup]:
        """A revert that was itself reverted is none, and neither is what brought the change back."""
        spent = set()
        for place in suspects:
            if place in spent:
                continue
            sequel = classify(self._repository, change, self._landings[place], self.change_of(place).patch)
            if sequel and sequel.kind == "reverted" and (back := self._undoing(place, suspects)) is not None:
                spent.add(back)
            elif sequel:
                yield sequel

    def _undoing(self, place: int, suspects: list[int]) -> int | None:
        """The landing that undoes a revert."""
        revert = self.change_of(place)
        places = sorted({*self._naming(revert), *self._nearby(revert), *(each for each in suspects if each > place)})
        commits = [self._landings[each].commit.id for each in places]
        unread = [commit for commit in commits if commit not in self._patches]
        patches = self._read(unread, {file.path for file in essence(revert.patch)}) | self._patches
        for each, commit in zip(places, commits, strict=True):
            if commit in patches and takes_back(revert.patch, patches[commit]):
                return each
        return None

    def _nearby(self, change: OriginalChange) -> set[int]:
        end = min(change.later + NEXT_LANDINGS, len(self._landings))
        following = (each for each in range(change.later, end) if not is_upkeep(self._landings[each].title))
        first = bisect_left(self._fixes, end)
        return {*following, *self._fixes[first : first + _NEXT_FIXES]}

    @cached_property
    def _fixes(self) -> list[int]:
        return [place for place, each in enumerate(self._landings) if is_fix(each.title)]

    def _naming(self, change: OriginalChange) -> set[int]:
        text, starts = self._words
        places = set()
        for name in {str(change.pr or change.commits[0].id), *(commit.id[:7] for commit in change.commits)}:
            at = starts[change.later]
            while (at := text.find(name, at)) >= 0:
                places.add(place := bisect_right(starts, at) - 1)
                at = starts[place + 1]
        return {place for place in places if change.is_named_in(self._landings[place].words)}

    @cached_property
    def _words(self) -> tuple[str, list[int]]:
        """All the messages as one text, which is quick to search, and where each landing's start."""
        words = [f"{each.words}\n" for each in self._landings]
        return "".join(words), [0, *accumulate(map(len, words))]

    def _read(self, commits: Sequence[str], paths: set[str] | None = None) -> dict[str, Patch]:
        return patches_of(self._repository.git, first_parent_spans(map(self._repository.commit, commits)), paths or ())


def _without_settings(patch: Patch) -> Patch:
    """Hidden files and folders hold the settings of CI and tools, whose lines every PR edits in turn."""
    return [file for file in patch if not file.path.startswith(".")] or patch
