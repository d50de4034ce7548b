"""Finds the pull request behind an incompatibility."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import SeriesStep
from backport_evidence.verdicts.compatibility import Incompatibility
from backport_validators.system.git_trees import Change

# A part of the check that reads only commits, so that it can be asked about any step of the series.
Search = Callable[[Change], Iterable[Incompatibility]]


class Causes:
    def __init__(self, change: Change, steps: Sequence[SeriesStep]) -> None:
        self._change = change
        self._causes = [step.cause for step in steps]
        self._found_at = cache(self._search_at)

    def of(self, found: Incompatibility, search: Search | None) -> tuple[Cause, ...]:
        """Returns the step that changes its files. Of several, it is the first after which `search` finds it."""
        suspects = [cause for cause, paths in self._changed_paths.items() if not paths.isdisjoint(found.paths)]
        if search is None or len(suspects) < 2:
            return tuple(suspects[-1:])

        def is_there(cause: Cause) -> bool:
            return found.id in self._found_at(search, cause.commit, found.paths)

        return (suspects[bisect_left(suspects[:-1], True, key=is_there)],)

    def _search_at(self, search: Search, commit: str, paths: Sequence[str]) -> set[str]:
        return {found.id for found in search(self._change.up_to(commit).only(*paths))}

    @cached_property
    def _changed_paths(self) -> dict[Cause, set[str]]:
        base = self._change.base
        spans = pairwise([base.commit, *(cause.commit for cause in self._causes)])
        listings = (base.git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", *span) for span in spans)
        return dict(zip(self._causes, map(set, listings), strict=True))
