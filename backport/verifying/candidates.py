"""Makes the candidates that `--resolve verified` tries, those that bring least from main first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from backport.git.merge_tree import merge, one_sided, scratch_commit, span_of, tree_with
from backport.git.pr_refs import pr_number
from backport.resolving.base import python_lint
from backport.resolving.base.proposal import NoRuleError
from backport.resolving.rules.dispatch import BuiltinRules
from backport.resolving.rules.python_imports import imports_of, with_import
from backport.resolving.suggestion import suggest
from backport.verifying.conflicted_pick import MAIN_LINES, Candidate, ConflictedPick
from backport_evidence.model.backport import Cause
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few
from backport_validators.system.git_trees import Tree

_MOST_PREREQUISITES = 3
_MOST_FILES = 10  # A prerequisite that changes more deserves a pick of its own.


def candidates(pick: ConflictedPick, needed: Sequence[str]) -> Iterator[Candidate]:
    """Yields each different one. The commits in `needed` bring names that the pick uses and the release lacks."""
    seen = set()
    for group in (_with_unlikely_rules(pick), _with_main_lines(pick), _with_prerequisites(pick, needed)):
        for candidate in group:
            if candidate.suggestion.tree not in seen:
                seen.add(candidate.suggestion.tree)
                yield candidate


def _with_unlikely_rules(pick: ConflictedPick) -> Iterator[Candidate]:
    """Yields what the rules make of the pick, if they kept a result back because it is too often wrong to suggest."""
    if not pick.suggestion.complete:
        found = suggest(pick.repository, pick.span, pick.head, pick.merge, unlikely=True)
        if found.resolved.keys() > pick.suggestion.resolved.keys() and all(map(pick.layout.is_prose, found.unresolved)):
            yield pick.candidate("the rules' guess", MAIN_LINES, found.tree, found.resolved, found.unresolved)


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
    # The sanity checks refuse a rule's result that lacks an import, which is main's line to bring.
    by_rules = {path: text for path in missing if (text := _unchecked_proposal(pick, path))}
    mended = {path: text for path in by_rules if (text := _with_imports(pick, path, by_rules[path])) != by_rules[path]}
    for chosen in (set(), tests, textual - tests, textual):
        paths = sorted(chosen | missing)
        kept = {path: resolution for path, resolution in resolved.items() if path not in paths}
        taken = one_sided(pick.git, tree, {path: pick.merge.stages[path] for path in paths}, "theirs")
        files, entries = Tree(pick.git, taken).files, {}
        for path in filter(python_lint.is_python, paths):
            text = mended[path] if path in mended.keys() - chosen else pick.context.text(files[path])
            if text is not None:
                blob = pick.git.text("hash-object", "-w", "--stdin", stdin=_with_imports(pick, path, text))
                entries[path] = files[path]._replace(id=blob)
        name = f"the pick with main's lines in {first_few(paths, 3)}" if paths else "the suggestion"
        yield pick.candidate(name, MAIN_LINES, tree_with(pick.git, taken, entries), kept, prose)


def _unchecked_proposal(pick: ConflictedPick, path: str) -> str | None:
    with suppress(NoRuleError):
        files = BuiltinRules(pick.context).propose(path).files if python_lint.is_python(path) else {}
        if list(files) == [path] and (file := files[path]):
            return file.text
    return None


def _with_imports(pick: ConflictedPick, path: str, text: str) -> str:
    """Adds main's imports of the names that the text leaves undefined."""
    _, release, source = pick.context.versions(path)
    undefined = python_lint.lint(text).undefined - python_lint.lint(release).undefined
    for wanted in imports_of(source):
        with suppress(NoRuleError):
            text = with_import(text, wanted, source) if wanted.bound in undefined else text
    return text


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
        found = suggest(pick.repository, span, onto, merged, unlikely=True)
        if not found.complete:
            return None
        onto = scratch_commit(pick.git, found.tree, "prerequisite", onto)
    return pick.git.tree_id(onto)
