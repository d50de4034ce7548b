"""Makes the candidates that `--resolve verified` tries, those that bring least from main first."""

from collections.abc import Iterator, Sequence

from backport.git.merge_tree import merge, one_sided, scratch_commit, span_of
from backport.git.pr_refs import pr_number
from backport.resolving.suggestion import suggest
from backport.verifying.conflicted_pick import MAIN_LINES, Candidate, ConflictedPick
from backport_evidence.model.backport import Cause
from backport_evidence.model.warnings import PickWarning, WarningKind

_MOST_PREREQUISITES = 3
_MOST_FILES = 10  # A prerequisite that changes more deserves a pick of its own.


def candidates(pick: ConflictedPick, needed: Sequence[str]) -> Iterator[Candidate]:
    """Yields each different one. The commits in `needed` bring names that the pick uses and the release lacks."""
    seen = set()
    for group in (_with_main_lines(pick), _with_prerequisites(pick, needed)):
        for candidate in group:
            if candidate.suggestion.tree not in seen:
                seen.add(candidate.suggestion.tree)
                yield candidate


def _with_main_lines(pick: ConflictedPick) -> Iterator[Candidate]:
    """Yields the suggestion, and then takes main's side of the conflicts in the tests, in the code, and in both."""
    tree, resolved, unresolved, _ = pick.suggestion
    # No test can judge a changelog, so prose is left to the rules and to people.
    prose = {path for path in unresolved if pick.layout.is_prose(path)}
    in_lines = (file.path for file in pick.step.conflicts if file.kind in ("content", "add/add") and not file.detail)
    textual = {path for path in in_lines if not pick.layout.is_prose(path)}
    missing = unresolved.keys() - prose
    if not missing <= textual:
        return
    tests = set(filter(pick.layout.supports_tests, textual))
    for chosen in (set(), tests, textual - tests, textual):
        paths = sorted(chosen | missing)
        kept = {path: resolution for path, resolution in resolved.items() if path not in paths}
        taken = one_sided(pick.git, tree, {path: pick.merge.stages[path] for path in paths}, "theirs")
        name = f"main's lines in {', '.join(paths)}" if paths else "the suggestion"
        yield pick.candidate(name, MAIN_LINES, taken, kept, prose)


def _with_prerequisites(pick: ConflictedPick, needed: Sequence[str]) -> Iterator[Candidate]:
    """Picks first each of the likeliest prerequisites alone, and then all of them."""
    repository = pick.repository
    in_code = (conflict for conflict in pick.step.conflicts if not pick.layout.is_prose(conflict.path))
    causes = (cause.commit for conflict in in_code for cause in conflict.caused_by if not cause.on_release)
    known = dict.fromkeys([*needed, *causes])
    small = (commit for commit in known if len(repository.changed_between(*span_of(repository, commit))) <= _MOST_FILES)
    chosen = list(small)[:_MOST_PREREQUISITES]
    groups = [[commit] for commit in chosen]
    if len(chosen) > 1:
        oldest_first = pick.git.text("rev-list", "--topo-order", "--reverse", *chosen, f"^{pick.head}").split()
        groups.append([commit for commit in oldest_first if commit in chosen])
    for commits in groups:
        if tree := _picked_in_turn(pick, [*commits, pick.step.commit_to_pick]):
            labels = ", ".join(Cause(commit, pr_number(repository.commit(commit))).label for commit in commits)
            candidate = pick.candidate(f"the pick with {labels}", "prerequisite", tree, {})
            message = f"The commit also holds the change of {labels}, on which the pick builds."
            warning = PickWarning(WarningKind.BROUGHT_ALONG, message, path=min(pick.merge.stages))
            yield candidate._replace(warnings=(warning, *candidate.warnings))


def _picked_in_turn(pick: ConflictedPick, commits: Sequence[str]) -> str | None:
    """Returns the tree of the release with these commits, or None if one has a conflict that no rule resolves."""
    onto = pick.head
    for commit in commits:
        span = span_of(pick.repository, commit)
        merged = merge(pick.repository, span, onto)
        found = suggest(pick.repository, span, onto, merged)
        if not found.complete:
            return None
        onto = scratch_commit(pick.git, found.tree, "prerequisite", onto)
    return pick.git.tree_id(onto)
