"""Finds where each PR of a series ends, and which tests and checks are its own."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from backport.git.merge_tree import merged_tree, scratch_commit
from backport.git.pr_refs import pr_number
from backport.git.repository import Repository
from backport.git.trailers import PICKED_START
from backport.validating.changed_code import ChangedCode, changed_code
from backport_evidence.model.backport import Backport, Cause
from backport_evidence.model.run import SeriesStep
from backport_validators.config.parser import Config
from backport_validators.engine.bisection import SeriesPath
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import Layout
from backport_validators.python.statements import Function
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

_PICKED_FROM = re.compile(rf"{re.escape(PICKED_START)}([0-9a-f]{{7,64}})\)")
_MOST_STEPS = 500  # A longer stretch of history is no series whose proofs anyone reads.


def describe_series(repository: Repository, change: Change, backport: Backport | None, config: Config) -> SeriesPath:
    sources = _sources_by_cause(repository, change, backport)
    causes = list(sources)
    # Without a series to go along, the change is one step.
    is_series = 0 < len(causes) <= _MOST_STEPS
    ends = causes or [Cause(change.head.commit, None)]
    spans = list(pairwise([change.base.commit, *(cause.commit for cause in ends)]))
    layout = Layout(change.head, config.settings.source)
    tests = [path for path in change.written if layout.is_test(path)] if is_series else []
    own = _own_tests(repository.git, spans, tests) if tests else [[] for _ in spans]
    proving = {name: getattr(check, "proves", None) for name, check in config.checks.items()}
    # One that is too long is judged as a whole too, and its last step stands for it.
    code = changed_code(change, layout, spans if is_series else [(change.base.commit, change.head.commit)])
    code[:0] = [ChangedCode((), "")] * (len(spans) - len(code))
    stops = [
        SeriesStep(
            cause,
            tuple(own_tests),
            tuple(name for name, pr in proving.items() if pr and pr == cause.pr),
            *changed,
            sources=sources.get(cause, ()),
        )
        for cause, own_tests, changed in zip(ends, own, code, strict=True)
    ]
    return SeriesPath(stops, transplant, can_bisect=bool(causes))


def transplant(git: Git, span: tuple[str, str], onto: str) -> str | None:
    """Commits the change between the two commits of `span` on top of `onto`. Returns None at a conflict."""
    tree = merged_tree(Repository(git.folder), span, onto)
    return scratch_commit(git, tree, "blame", onto) if tree else None


def _sources_by_cause(
    repository: Repository, change: Change, backport: Backport | None
) -> dict[Cause, tuple[str, ...]]:
    """Returns the last commit of each PR, and every commit that has none, with the commits that they were picked from.

    It is empty unless head builds on base.
    """
    commits = repository.log("--reverse", "--first-parent", f"{change.base.commit}..{change.head.commit}")
    if not commits or not repository.git.is_ancestor(change.base.commit, commits[0].id):
        return {}
    picked = {step.commit: step.pr for pick in backport.picks for step in pick.steps} if backport else {}
    causes = (Cause(commit.id, picked[commit.id] if commit.id in picked else pr_number(commit)) for commit in commits)
    sources = {commit.id: _PICKED_FROM.findall(commit.message)[-1:] for commit in commits}
    groups = (list(group) for _, group in groupby(causes, lambda cause: cause.pr or cause.commit))
    return {group[-1]: tuple(source for cause in group for source in sources[cause.commit]) for group in groups}


def _own_tests(git: Git, spans: Sequence[tuple[str, str]], tests: Sequence[str]) -> list[list[str]]:
    """Returns for each span the test files that it alone changes, and the functions that it changes in the others."""
    edits: dict[str, dict[str, tuple[str, str]]] = {after: {} for _, after in spans}
    pairs = "".join(f"{after} {before}\n" for before, after in spans)
    fields = iter(git.fields("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=pairs))
    commit, wanted = "", set(tests)
    for field in fields:
        if not field.startswith(":"):
            commit = field
        elif (path := next(fields)) in wanted:
            before, after = field.split()[2:4]
            edits[commit][path] = before, after
    touched = Counter(path for changed in edits.values() for path in changed)
    shared = (blobs for changed in edits.values() for path, blobs in changed.items() if touched[path] > 1)
    functions = {blob: _functions(text) for blob, text in git.blobs(blob for pair in shared for blob in pair).items()}

    def own(changed: dict[str, tuple[str, str]]) -> Iterator[str]:
        for path, (before, after) in changed.items():
            old, new = functions.get(before, {}), functions.get(after, {})
            if touched[path] == 1:
                yield path
            else:
                yield from (f"{path}::{name}" for name in new if new[name] != old.get(name))

    return [list(own(changed)) for changed in edits.values()]


def functions_of(source: bytes) -> dict[str, Function]:
    """Returns a file's functions and methods, by the names that they have in a test's id."""

    def within(body: list[ast.stmt], prefix: str) -> Iterator[tuple[str, Function]]:
        for node in body:
            if isinstance(node, ast.ClassDef):
                yield from within(node.body, f"{prefix}{node.name}::")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                yield prefix + node.name, node

    tree = parse_module(source)
    return dict(within(tree.body, "")) if tree else {}


def _functions(source: bytes) -> dict[str, str]:
    try:
        return {name: ast.dump(node) for name, node in functions_of(source).items()}
    except RecursionError:
        return {}
