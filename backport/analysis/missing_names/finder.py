"""Warns of a pick that uses something which the source branch has and the release lacks."""

import logging
import re
from collections.abc import Iterator, Sequence

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile
from backport.analysis.missing_names.python_modules import missing_in_modules
from backport.analysis.missing_names.python_names import undefined_names
from backport.git.background import map_in_threads
from backport.git.diff import Patch, cached_patch
from backport.git.merge_tree import span_of
from backport.git.pr_index import MergeIndex
from backport.git.pr_refs import pr_number
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Cause
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few

_C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh", ".inc", ".def")
_log = logging.getLogger(__name__)


def missing_name_warnings(
    repository: Repository, base: str, result: str, sources: Sequence[str]
) -> dict[str, tuple[PickWarning, ...]]:
    """Returns warnings by source commit. `result` is the tree or commit of the release `base` with the series on it."""

    def check(source: str) -> tuple[PickWarning, ...]:
        patch = cached_patch(repository, span_of(repository, source))
        context = NameContext(repository.git, source, result)
        names = {(missing.user, missing.need): missing for missing in _missing_names(context, patch)}.values()
        history = MergeIndex(repository, source, base)
        sought = {(missing.home, missing.text) for missing in names}
        origins = dict(map_in_threads(lambda key: (key, _find_origin(repository, history, *key)), sought))
        needs: dict[tuple[str, Commit | None], list[str]] = {}
        for missing in names:
            _log.debug("In %.8s, %s %s, which only main's %s has", source, missing.user, missing.need, missing.home)
            needs.setdefault((missing.user, origins[missing.home, missing.text]), []).append(missing.need)
        return tuple(_warning(user, needs[user, origin], origin, source) for user, origin in needs)

    return dict(zip(sources, map_in_threads(check, sources), strict=True))


def _missing_names(context: NameContext, patch: Patch) -> Iterator[MissingName]:
    added = {file.path: [line for hunk in file.hunks for line in hunk.added] for file in patch}
    paths = [path for path in added if added[path] and path.endswith((".py", *_C_SUFFIXES))] if context.status else []
    context.follow_renames(paths)
    files = [PickedFile(path, *texts, added[path]) for path, texts in context.read(paths).items()]
    if python := [file for file in files if file.added and file.path.endswith(".py")]:
        undefined = [missing for file in python for missing in undefined_names(context, file)]
        known = {(missing.user, missing.name) for missing in undefined}
        yield from (other for other in missing_in_modules(context, python) if (other.user, other.name) not in known)
        yield from undefined
    if c_files := [file for file in files if file.added and not file.path.endswith(".py")]:
        from backport.analysis.missing_names.c_names import undeclared_names

        yield from undeclared_names(context, c_files, _C_SUFFIXES)


def _find_origin(repository: Repository, history: MergeIndex, path: str, text: str) -> Commit | None:
    """Finds the commit that added a text or a file. None if the release removed it, or a partial clone cannot tell."""
    if not text:
        filters = ["--no-follow", "--no-renames", "--diff-filter=A", "--max-count=1"]
    elif re.fullmatch(r"\w+", text):
        filters = ["--follow", "--pickaxe-regex", f"-S(^|[^[:alnum:]_]){text}($|[^[:alnum:]_])"]
    else:
        filters = ["--follow", f"-S{text}"]
    log = ("--literal-pathspecs", "log", "--format=%H", "--no-patch", "--no-textconv", *filters, *history.scope)
    found = repository.git.attempt(*log, "--", path)
    return history.pr_commit_of(found.text.split()[-1]) if found.text and not found.code else None


def _warning(user: str, needs: Sequence[str], origin: Commit | None, source: str) -> PickWarning:
    message = f"{user} {first_few(needs, 4)}, which the release lacks."
    if origin is None:
        return PickWarning(WarningKind.DANGLING_IMPORT, message, path=user)
    if origin.id == source:
        return PickWarning(WarningKind.DANGLING_IMPORT, f"{message} That part of the pick was left out.", path=user)
    label = Cause(origin.id, pr_number(origin)).label
    return PickWarning(WarningKind.DANGLING_IMPORT, f"{message} {label} brought it.", origin.id, path=user)
