"""Warns of a pick that uses something which the source branch has and the release lacks."""

import re
from collections.abc import Iterator, Sequence

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile
from backport.analysis.missing_names.python_modules import lacking_in_modules
from backport.analysis.missing_names.python_names import undefined_names
from backport.git.background import each_together
from backport.git.diff import Patch, change_in
from backport.git.merge_tree import span_of
from backport.git.pr_index import MergeIndex
from backport.git.pr_refs import pr_number
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Cause
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few

_C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh", ".inc", ".def")


def missing_name_warnings(
    repository: Repository, base: str, result: str, sources: Sequence[str]
) -> dict[str, tuple[PickWarning, ...]]:
    """By source commit. `result` is the tree or commit of the release `base` with the whole series on it."""
    notices = each_together(lambda source: _notices(repository, base, result, source), sources)
    return dict(zip(sources, notices, strict=True))


def _notices(repository: Repository, base: str, result: str, source: str) -> tuple[PickWarning, ...]:
    patch, gap = change_in(repository, span_of(repository, source)), NameContext(repository.git, source, result)
    lacks = list({(lack.user, lack.need): lack for lack in _lacks(gap, _picked(gap, patch))}.values())
    history = MergeIndex(repository, source, base)
    wanted = list({(lack.home, lack.text): lack for lack in lacks}.values())
    bringers = each_together(lambda lack: _bringer(repository, history, lack), wanted)
    brought = {(lack.home, lack.text): commit for lack, commit in zip(wanted, bringers, strict=True)}
    needs: dict[tuple[str, Commit | None], list[str]] = {}
    for lack in lacks:
        needs.setdefault((lack.user, brought[lack.home, lack.text]), []).append(lack.need)
    return tuple(_notice(user, each, bringer, source) for (user, bringer), each in needs.items())


def _picked(gap: NameContext, patch: Patch) -> list[PickedFile]:
    added = {file.path: [line for hunk in file.hunks for line in hunk.added] for file in patch}
    paths = [path for path in added if added[path] and path.endswith((".py", *_C_SUFFIXES))] if gap.status else []
    gap.follow_renames(paths)
    files = (PickedFile(path, *texts, added[path]) for path, texts in gap.read(paths).items())
    return [file for file in files if file.added]


def _lacks(gap: NameContext, files: Sequence[PickedFile]) -> Iterator[MissingName]:
    if python := [file for file in files if file.path.endswith(".py")]:
        undefined = [lack for file in python for lack in undefined_names(gap, file)]
        said = {(lack.user, lack.name) for lack in undefined}
        yield from (lack for lack in lacking_in_modules(gap, python) if (lack.user, lack.name) not in said)
        yield from undefined
    if others := [file for file in files if not file.path.endswith(".py")]:
        from backport.analysis.missing_names.c_names import undeclared_names

        yield from undeclared_names(gap, others, _C_SUFFIXES)


def _bringer(repository: Repository, history: MergeIndex, lack: MissingName) -> Commit | None:
    """None if it is the release that removed it, or a partial clone cannot get the file's old versions."""
    if not lack.text:
        which = ["--no-follow", "--no-renames", "--diff-filter=A", "--max-count=1"]
    elif re.fullmatch(r"\w+", lack.text):
        which = ["--follow", "--pickaxe-regex", f"-S(^|[^[:alnum:]_]){lack.text}($|[^[:alnum:]_])"]
    else:
        which = ["--follow", f"-S{lack.text}"]
    log = ("--literal-pathspecs", "log", "--format=%H", "--no-patch", "--no-textconv", *which, *history.scope)
    found = repository.git.attempt(*log, "--", lack.home)
    return history.of(found.text.split()[-1]) if found.text and not found.code else None


def _notice(user: str, needs: Sequence[str], bringer: Commit | None, source: str) -> PickWarning:
    said = f"{user} {first_few(needs, 4)}, which the release lacks."
    if bringer is None:
        return PickWarning(WarningKind.DANGLING_IMPORT, said, path=user)
    if bringer.id == source:
        return PickWarning(WarningKind.DANGLING_IMPORT, f"{said} That part of the pick was left out.", path=user)
    label = Cause(bringer.id, pr_number(bringer)).label
    return PickWarning(WarningKind.DANGLING_IMPORT, f"{said} {label} brought it.", bringer.id, path=user)
