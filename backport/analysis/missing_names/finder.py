"""Warns of a pick that uses something which the source branch has and the release lacks."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from backport.analysis.missing_names.context import MissingName, NameContext, PickedFile
from backport.analysis.missing_names.python_attributes import missing_attributes
from backport.analysis.missing_names.python_suspects import may_lack_something
from backport.git.background import map_in_threads
from backport.git.diff import Patch, cached_patch
from backport.git.merge_tree import span_of
from backport.git.pr_index import MergeIndex
from backport.git.pr_refs import pr_number
from backport.git.repository import Commit, Repository
from backport_evidence.model.backport import Cause
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few
from backport_validators.python.references import dangling_references
from backport_validators.system.git_trees import Change

if TYPE_CHECKING:
    from backport_validators.python.type_checker import TypeChecker

_C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh", ".inc", ".def")
_log = logging.getLogger(__name__)


class MissingNames:
    """Checks picks. Unless it is `thorough`, the type checker runs only for one whose words look suspect."""

    def __init__(self, repository: Repository, *, thorough: bool = False) -> None:
        self._repository = repository
        self._thorough = thorough
        self._checker: TypeChecker | None = None

    def warnings(self, base: str, result: str, source: str) -> tuple[PickWarning, ...]:
        """`result` is the tree or commit of the release `base` with the commit `source` picked onto it."""
        repository = self._repository
        patch = cached_patch(repository, span_of(repository, source))
        names: dict[tuple[str, str], MissingName] = {}
        for missing in self._missing_names(NameContext(repository.git, source, result), patch, base):
            names.setdefault((missing.user, missing.name or missing.need), missing)
        history = MergeIndex(repository, source, base)
        sought = {(missing.home, missing.text, missing.by_pick) for missing in names.values() if missing.home}
        origins = dict(map_in_threads(lambda key: (key, _find_origin(repository, history, *key)), sought))
        needs: dict[tuple[str, bool, Commit | None], list[str]] = {}
        for user, need, home, text, _, by_pick in names.values():
            _log.debug("In %.8s, %s %s, which only main's %s has", source, user, need, home or "code")
            needs.setdefault((user, by_pick, origins.get((home, text, by_pick))), []).append(need)
        return tuple(_warning(*key, needs[key], source) for key in needs)

    def _missing_names(self, context: NameContext, patch: Patch, base: str) -> Iterator[MissingName]:
        added = {file.path: [line for hunk in file.hunks for line in hunk.added] for file in patch}
        paths = [path for path in added if added[path] and path.endswith((".py", *_C_SUFFIXES)) and context.status]
        context.follow_renames(paths)
        files = [PickedFile(path, *texts, added[path]) for path, texts in context.read(paths).items()]
        python = [file for file in files if file.added and file.path.endswith(".py")]
        if any(path.endswith(".py") for path in added) and (self._thorough or may_lack_something(context, python)):
            yield from self._type_errors(context, base)
        yield from missing_attributes(context, python)
        if c_files := [file for file in files if file.added and not file.path.endswith(".py")]:
            from backport.analysis.missing_names.c_names import undeclared_names

            yield from undeclared_names(context, c_files, _C_SUFFIXES)
        lacking = [path for path, status in context.status.items() if status == "A"]
        lines = {context.path_in_result(path): added[path] for path in added}
        for user, name, home in dangling_references(lines, lacking, context.source, context.result):
            yield MissingName(user, f'refers to "{name}" in {home}', home)

    def _type_errors(self, context: NameContext, base: str) -> Iterator[MissingName]:
        from backport.analysis.missing_names.python_errors import missing_in_python
        from backport_validators.python.type_checker import TypeChecker, TypeCheckerError

        self._checker = self._checker or TypeChecker()
        try:
            yield from missing_in_python(
                context, Change(self._repository.git, base, context.result.commit), self._checker
            )
        except TypeCheckerError as error:  # It must not stop a pick, and `validate` will say the same.
            _log.debug("The type checker gave no answer: %s", error)


def _find_origin(repository: Repository, history: MergeIndex, path: str, text: str, by_pick: bool) -> Commit | None:
    """Finds the commit that added a text or a file, or with `by_pick` the one that took the text out.

    It is None if the release removed it, or a partial clone cannot tell.
    """
    if not text:
        filters = ["--no-follow", "--no-renames", "--diff-filter=A", "--max-count=1"]
    elif re.fullmatch(r"\w+", text):
        filters = ["--follow", "--pickaxe-regex", f"-S(^|[^[:alnum:]_]){text}($|[^[:alnum:]_])"]
    else:
        filters = ["--follow", f"-S{text}"]
    log = ("--literal-pathspecs", "log", "--format=%H", "--no-patch", "--no-textconv", *filters, *history.scope)
    found = repository.git.attempt(*log, "--", path)
    return history.pr_commit_of(found.text.split()[0 if by_pick else -1]) if found.text and not found.code else None


def _warning(user: str, by_pick: bool, origin: Commit | None, needs: Sequence[str], source: str) -> PickWarning:
    message = f"{user} {first_few(needs, 4)}, which the {'pick takes away' if by_pick else 'release lacks'}."
    if origin is None:
        return PickWarning(WarningKind.DANGLING_IMPORT, message, path=user)
    if origin.id == source:
        return PickWarning(WarningKind.DANGLING_IMPORT, f"{message} That part of the pick was left out.", path=user)
    label, deed = Cause(origin.id, pr_number(origin)).label, "changed that use" if by_pick else "brought it"
    return PickWarning(WarningKind.DANGLING_IMPORT, f"{message} {label} {deed}.", origin.id, path=user)
