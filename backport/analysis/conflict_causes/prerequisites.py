"""Looks for a few commits that, picked first, make a whole series clean."""

from collections.abc import Iterable, Sequence

from backport.analysis.conflict_causes.finder import CauseFinder
from backport.git import merge_tree
from backport.git.pr_index import PrIndex
from backport.git.repository import Repository
from backport_evidence.model.backport import ConflictCause

_MOST_PREREQUISITES = 5
# A commit that conflicts in more files is a sweeping one: tracing it is slow, and leads to too many others.
_MOST_FILES = 5


def prerequisites(
    causes: CauseFinder, sources: Sequence[str], known: Iterable[ConflictCause], main_tip: str
) -> list[str]:
    """REFs in the order to pick them, or none. It starts from the `known` causes, and follows their own conflicts."""
    repository = causes.repository
    chosen: dict[str, ConflictCause] = {}
    merges: dict[tuple[str, str], merge_tree.Merge] = {}
    while more := {each.commit: each for each in known if _can_pick(repository, each) and each.commit not in chosen}:
        chosen |= more
        if len(chosen) > _MOST_PREREQUISITES:
            break
        listing = repository.git.text("rev-list", "--topo-order", "--reverse", *chosen, f"^{causes.base}")
        first = [commit for commit in listing.split() if commit in chosen]
        onto = causes.base
        for source in (*first, *sources):
            if (source, onto) not in merges:
                merges[source, onto] = merge_tree.merge(
                    repository, merge_tree.span_of(repository, source), onto, drivers=True
                )
            merged = merges[source, onto]
            if not merged.clean:
                break
            onto = merged.tree
        else:
            history = PrIndex(repository, main_tip, causes.base)
            return [] if causes.backported(chosen.values()) else [_ref(history, chosen[commit]) for commit in first]
        if len(merged.stages) > _MOST_FILES:
            break
        by_path = causes.suspects(source, onto, merged.stages).values()
        if not all(any(not cause.on_release and cause.commit not in chosen for cause in each) for each in by_path):
            break
        known = [cause for each in by_path for cause in each]
    return []


def _can_pick(repository: Repository, cause: ConflictCause) -> bool:
    """A merge that is not a PR's would bring a whole branch."""
    return not cause.on_release and (cause.pr is not None or len(repository.commit(cause.commit).parents) == 1)


def _ref(history: PrIndex, cause: ConflictCause) -> str:
    """A PR's number only where it stands for this very commit, which is what was verified."""
    marked = history.marked(cause.pr) if cause.pr else []
    squashed = [(commit.id, len(commit.parents)) for commit in marked] == [(cause.commit, 1)]
    return str(cause.pr) if squashed and not history.possible_other_part(marked[0], marked[0]) else cause.commit[:12]
