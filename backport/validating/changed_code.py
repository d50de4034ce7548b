"""Finds the statements on head that each step of a series has changed, so that we can watch whether they run."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import basename
from typing import NamedTuple

from backport.git.diff import DiffHunk, Patch, patches_of
from backport.validating.reformatting import reformatting_hunks, rewrapped
from backport_evidence.model.coverage import ChangedFile, ChangedStatement
from backport_evidence.text import clip
from backport_validators.dependencies.project_files import changes_only_dependencies
from backport_validators.dependencies.version_bump import only_bumps_version
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import ANY_TEST_FILE, Layout
from backport_validators.python.references import MIGRATION
from backport_validators.python.statements import Depth, Statement, Statements, has_same_code
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

_WIDTH = 160


class ChangedCode(NamedTuple):
    files: tuple[ChangedFile, ...]
    digest: str  # of the step's patch; it survives a rebase, but not an edit


class _Edit(NamedTuple):
    """A line that a step wrote, or after which it deleted lines."""

    step: int
    line: int
    text: str = ""
    deleted: tuple[str, ...] = ()


def changed_code(change: Change, layout: Layout, spans: Sequence[tuple[str, str]]) -> list[ChangedCode]:
    """Returns what each span of commits changed, as far as it is still there on head."""
    by_commit = patches_of(change.head.git, spans)
    patches = [by_commit.get(commit, []) for _, commit in spans]
    edits, touched_by = _follow_edits(change.head.git, [commit for _, commit in spans], patches)
    paths = [
        path
        for path in change.paths
        if not (layout.is_prose(path) or layout.supports_tests(path) or _is_other_test(path))
    ]
    found: list[dict[str, list[tuple[Statement, _Edit]] | None]] = [{} for _ in spans]
    for path, statements in _parse_sources(change, paths):
        for step in touched_by[path]:
            own = [edit for edit in edits[path] if edit.step == step]
            found[step][path] = list(_locate(own, statements)) if statements else None
    for step, (span, patch) in enumerate(zip(spans, patches, strict=True)):
        # The model checks do not run again for a new version number, so it cannot be required to run.
        if found[step] and _may_bump_version(patch) and only_bumps_version(Change(change.head.git, *span)):
            found[step] = {}
    return [ChangedCode(tuple(_describe(files)), _digest(patch)) for files, patch in zip(found, patches, strict=True)]


def _may_bump_version(patch: Patch) -> bool:
    return any(len(file.worded_added) == 1 and "version" in file.worded_added[0].lower() for file in patch)


def _is_other_test(path: str) -> bool:
    return not path.endswith(".py") and bool(ANY_TEST_FILE.search(path))


def _follow_edits(
    git: Git, commits: Sequence[str], patches: Sequence[Patch]
) -> tuple[dict[str, list[_Edit]], dict[str, set[int]]]:
    """Returns, by path on head, the edits at the lines that they have there, and the steps that touched the file."""
    edits: dict[str, list[_Edit]] = defaultdict(list)
    touched_by: dict[str, set[int]] = defaultdict(set)
    for step, patch in enumerate(patches):
        for file in patch:
            idle = reformatting_hunks(git, commits[step], file)
            earlier = (moved for edit in edits.pop(file.old_path, ()) for moved in _moved(edit, file.hunks, idle))
            own = (edit for hunk in file.hunks if hunk not in idle for edit in _edits_of(hunk, step))
            edits[file.path] = [*dict.fromkeys(earlier), *own]
            touched_by[file.path] = touched_by.pop(file.old_path, set()) | {step}
    return edits, touched_by


def _moved(edit: _Edit, hunks: Sequence[DiffHunk], reformatting: Sequence[DiffHunk]) -> list[_Edit]:
    """Returns an earlier edit at its places after these hunks. It has none if they rewrite its line."""
    hunk = next((hunk for hunk in reversed(hunks) if hunk.old < edit.line), None)
    if hunk is None:
        return [edit]
    below = edit.line - hunk.old - len(hunk.removed)
    if below > 0:
        return [edit._replace(line=hunk.new + len(hunk.added) + below)]
    places = rewrapped(hunk, edit.line - hunk.old - 1) if hunk in reformatting else []
    if edit.deleted:
        return [edit._replace(line=hunk.new + max(places, default=-1) + 1)]
    is_code = _is_code(edit.text)
    return [edit._replace(line=hunk.new + place + 1, text=hunk.added[place]) for place in places if is_code]


def _edits_of(hunk: DiffHunk, step: int) -> list[_Edit]:
    edits = [_Edit(step, line, text) for line, text in enumerate(hunk.added, hunk.new + 1)]
    if hunk.removed and not any(map(_is_code, hunk.added)):
        edits.append(_Edit(step, hunk.new, deleted=tuple(filter(_is_code, hunk.removed)) or tuple(hunk.removed)))
    return edits


def _is_code(line: str) -> bool:
    return not (line.lstrip() or "#").startswith("#")


def _parse_sources(change: Change, paths: Sequence[str]) -> Iterator[tuple[str, Statements | None]]:
    """Yields each path with its statements on head, or with None if they cannot show its change."""
    sources = change.head.read(path for path in paths if path.endswith(".py"))
    earlier = change.base.read(sources)
    for path in paths:
        after = parse_module(sources[path]) if path in sources else None
        before = parse_module(earlier[path]) if path in earlier else None
        if not (before and after and has_same_code(before, after)):
            # No test runs a setup.py, and its lists of requirements are data like any requirements file.
            is_data = (
                before and basename(path) == "setup.py" and changes_only_dependencies(earlier[path], sources[path])
            )
            yield path, Statements(after) if after and not is_data else None
        elif change.base.files[path].mode != change.head.files[path].mode:
            yield path, None


def _locate(edits: Sequence[_Edit], statements: Statements) -> Iterator[tuple[Statement, _Edit]]:
    for edit in edits:
        line_before = edit.line if edit.deleted else edit.line - 1
        if any(map(_is_code, edit.deleted or [edit.text])) or statements.is_in_string(line_before):
            statement = statements.around(edit.line, edit.deleted) if edit.deleted else statements.at(edit.line)
            if statement:
                yield statement, edit


def _describe(files: dict[str, list[tuple[Statement, _Edit]] | None]) -> Iterator[ChangedFile]:
    # An import or a constant runs in any test that loads the file, so it must not vouch for a function beside it.
    # Migrations are ranked apart, since few suites run them, and the model that they go with is often mere fields.
    deepest: dict[bool, Depth] = defaultdict(lambda: Depth.IMPORT)
    for path, found in files.items():
        is_migration = bool(MIGRATION.search(path))
        deepest[is_migration] = max([deepest[is_migration], *(statement.depth for statement, _ in found or ())])
    if deepest[False] is Depth.IMPORT:
        deepest[False] = deepest[True]
    for path, found in files.items():
        if found is None:
            yield ChangedFile(path, opaque=True)
            continue
        by_statement: dict[Statement, list[_Edit]] = defaultdict(list)
        for statement, edit in found:
            by_statement[statement].append(edit)
        counted = [statement for statement in by_statement if statement.depth == deepest[bool(MIGRATION.search(path))]]
        if by_statement:
            yield ChangedFile(
                path,
                tuple(_changed(statement, by_statement[statement]) for statement in counted if statement.probes),
                opaque=not all(statement.probes for statement in counted),
                acts_on_import=any(statement.depth is Depth.LOADING for statement in by_statement),
            )


def _changed(statement: Statement, edits: Sequence[_Edit]) -> ChangedStatement:
    written = [edit for edit in edits if not edit.deleted]
    line = written[0].line if written else edits[0].line + 1
    return ChangedStatement(line, tuple(clip(edit.text.rstrip(), _WIDTH) for edit in written), statement.probes)


def _digest(patch: Patch) -> str:
    facts = [(file.path, sorted(file.facts), [(hunk.removed, hunk.added) for hunk in file.hunks]) for file in patch]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
