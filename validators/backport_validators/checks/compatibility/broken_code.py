"""Finds code that applies cleanly and cannot work on this release."""

import re
import sys
from collections.abc import Iterator, Sequence

from backport_evidence.verdicts.compatibility import Incompatibility, Severity
from backport_validators.python.new_errors import Evidence, NewError, new_errors
from backport_validators.python.project_layout import Layout
from backport_validators.python.references import dangling_references
from backport_validators.python.type_checker import Fault, TypeChecker, TypeCheckerError
from backport_validators.python.versions import features_added, oldest_python
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change, Tree

_EXPLANATIONS = {
    Evidence.REMOVED: "The series changes what this line uses.",
    Evidence.SOUND_ON_SOURCE: "It works on the source branch, so a pull request may be missing.",
    Evidence.NONE: "Only a type checker says so.",
}


class BrokenCode:
    """A `Search`. `sources` are the commits that the series was picked from, and `roots` the configured `source`."""

    def __init__(self, sources: Sequence[str], roots: Sequence[str]) -> None:
        self._sources = sources
        self._roots = roots
        self._checker = TypeChecker()

    def __call__(self, change: Change) -> Iterator[Incompatibility]:
        yield from self._references(change)
        paths = tuple(path for path in change.paths if path.endswith(".py"))
        if not paths:
            return
        layout = Layout(change.head, self._roots)
        too_new = dict(self._too_new(change, layout))
        yield from {found.id: found for found in too_new.values()}.values()
        try:
            errors = list(new_errors(self._checker, change, self._sources, self._roots))
        except TypeCheckerError as error:
            yield Incompatibility("(calls)", Severity.UNCHECKED, f"Calls and attributes were not checked. {error}", ())
            return
        for found in errors:
            path, line, fault, name, owner, message = found.error
            if (path, line) not in too_new and (severity := _severity(found, layout)):
                used = f"{owner}({name})" if fault is Fault.CALL else name or "syntax"
                detail = f"Line {line}: {message}. {_EXPLANATIONS[found.evidence]}"
                suspects = paths if found.evidence is Evidence.REMOVED else (path,)
                yield Incompatibility(f"{path}: {used}", severity, detail, suspects, found.text)

    def _too_new(self, change: Change, layout: Layout) -> Iterator[tuple[tuple[str, int], Incompatibility]]:
        oldest = oldest_python(change.head)
        for path, (line, minor, feature) in features_added(change, layout, oldest) if oldest else ():
            on_source = [oldest_python(Tree(change.head.git, source)) or 0 for source in self._sources[-1:]]
            # If the source branch supports that Python too, it may know why the line never runs there.
            severity = Severity.BROKEN if max(on_source, default=0) >= minor else Severity.CHANGED
            detail = f"Line {line}: {feature} needs Python 3.{minor}, and the release supports 3.{oldest}."
            yield (path, line), Incompatibility(f"{path}: {feature.replace('`', '')}", severity, detail, (path,))

    def _references(self, change: Change) -> Iterator[Incompatibility]:
        if not self._sources:
            return
        heads, bases = change.head.read(change.written), change.base.read(filter(None, change.written.values()))
        added = {
            path: list(
                {*to_text(content).splitlines()} - {*to_text(bases.get(change.written[path] or "", b"")).splitlines()}
            )
            for path, content in heads.items()
        }
        seen = set[str]()
        for commit in self._sources:
            source = Tree(change.head.git, commit)
            lacking = source.files.keys() - change.head.files.keys() - seen
            seen |= lacking
            for found in dangling_references(added, lacking, source, change.head) if lacking else ():
                severity = Severity.BROKEN if found.is_migration else Severity.CHANGED
                detail = f'It refers to "{found.name}", and only the source branch has {found.home}.'
                yield Incompatibility(f"{found.user}: {found.name}", severity, detail, (found.user,))


def _severity(found: NewError, layout: Layout) -> Severity | None:
    """Returns None for what `static` reports, and for what a type checker too often gets wrong."""
    error = found.error
    imported = error.name if error.fault is Fault.MODULE else error.owner
    is_import = error.fault in (Fault.MODULE, Fault.IMPORTED_NAME)
    if error.fault is Fault.NAME or (is_import and imported.partition(".")[0] not in sys.stdlib_module_names):
        return None
    if error.fault is Fault.SYNTAX:
        return Severity.BROKEN if layout.is_shipped(error.path) else None
    if found.evidence is Evidence.NONE:
        is_telling = error.fault not in (Fault.ATTRIBUTE, Fault.RESULT)
        return Severity.CHANGED if is_telling and layout.is_shipped(error.path) else None
    if error.fault is Fault.RESULT:  # It rests on an annotation, which may be wrong.
        return Severity.CHANGED
    if layout.supports_tests(error.path) or (error.fault is not Fault.CALL and _may_be_set(error.name, layout.tree)):
        return Severity.CHANGED
    return Severity.BROKEN


def _may_be_set(attribute: str, tree: Tree) -> bool:
    """Whether some code gives an object that attribute from outside, where a type checker does not see it."""
    name = re.escape(attribute).encode()
    setting = re.compile(rb"""(?<!\bself)\.%s\s*=(?!=)|setattr\([^,]*,\s*["']%s["']""" % (name, name))
    return any(map(setting.search, tree.read(tree.grep([attribute], "*.py")).values()))
