"""Looks for a few commits that, picked first, make a whole series clean."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.git.merge_tree import merge_commit
from backport.git.pr_index import PrIndex
from backport.git.repository import Repository
from backport_evidence.model.backport import ConflictCause

_MOST_PREREQUISITES = 5
# A commit that conflicts in more files is a sweeping one: tracing it is slow, and leads to too many others.
_MOST_FILES = 5
_log = logging.getLogger(__name__)


def prerequisites(
    finder: CauseFinder, sources: Sequence[str], known: Iterable[ConflictCause], main_tip: str
) -> list[str]:
    """Returns the REFs to pick first, in order, or none. It tries the `known` causes, then their own causes too."""
    repository = finder.repository
    chosen: dict[str, ConflictCause] = {}
    try_pick = cache(lambda source, onto: merge_commit(repository, source, onto))
    while new := [cause for cause in known if cause.commit not in chosen and _can_pick(repository, cause)]:
        chosen |= {cause.commit: cause for cause in new}
        if len(chosen) > _MOST_PREREQUISITES:
            break
        listing = repository.git.text("rev-list", "--topo-order", "--reverse", *chosen, f"^{finder.base}")
        first = [commit for commit in listing.split() if commit in chosen]
        onto = finder.base
        for source in (*first, *sources):
            merged = try_pick(source, onto)
            if not merged.clean:
                break
            onto = merged.tree
        else:
            history = PrIndex(repository, main_tip, finder.base)
            return [] if finder.backported(chosen.values()) else [_ref(history, chosen[commit]) for commit in first]
        _log.debug("With %s picked first, %.8s conflicts", " ".join(chosen[commit].label for commit in first), source)
        if len(merged.stages) > _MOST_FILES:
            break
        by_path = finder.suspects(source, onto, merged.stages).values()
        if any(all(cause.on_release or cause.commit in chosen for cause in causes) for causes in by_path):
            break  # One file has no cause left that could be picked.
        known = [cause for causes in by_path for cause in causes]
    return []


def _can_pick(repository: Repository, cause: ConflictCause) -> bool:
    """Returns whether a cause can be picked alone. A merge that is not a PR's would bring a whole branch."""
    return not cause.on_release and (cause.pr is not None or len(repository.commit(cause.commit).parents) == 1)


def _ref(history: PrIndex, cause: ConflictCause) -> str:
    """Returns the PR's number if that stands for this very commit, which is what was tried, or else the commit's id."""
    marked = history.marked(cause.pr) if cause.pr else []
    squashed = [(commit.id, len(commit.parents)) for commit in marked] == [(cause.commit, 1)]
    return str(cause.pr) if squashed and not history.possible_other_part(marked[0], marked[0]) else cause.commit[:12]
