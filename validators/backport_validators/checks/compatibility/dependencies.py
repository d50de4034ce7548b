"""Lists the dependencies that a series changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from posixpath import dirname

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from backport_evidence.text import count, first_few
from backport_evidence.verdicts.compatibility import Incompatibility, Severity
from backport_validators.dependencies.declarations import (
    Declaration,
    Role,
    in_tooling_folder,
    role_of_file,
    role_of_group,
)
from backport_validators.dependencies.declared import Declared, DependencyChanges, dependency_changes
from backport_validators.dependencies.needs import is_tool
from backport_validators.system.git_trees import Change

_PYTHONS = ["2.7.18", *(f"3.{minor}.{patch}" for minor in range(30) for patch in range(30))]


def changed_dependencies(change: Change) -> Iterator[Incompatibility]:
    changes = dependency_changes(change)
    if changes is None:
        return
    yield from _unreadable(changes, change)
    yield from _python_versions(changes)
    yield from _lost_extras(changes)
    before, after = changes.among(changes.base), changes.among(changes.head)
    required_before = {each.name for each in changes.base.declarations if each.role is Role.REQUIRED}
    for name in sorted({each.name for each in (*before, *after) if not each.locked}):
        old, new = ([each for each in side if each.name == name and not each.locked] for side in (before, after))
        required = any(each.role is Role.REQUIRED and not is_tool(each) for each in new)
        is_new = required and name not in required_before and name not in changes.head.projects
        edits = "; ".join(f"{place}: {edit}" for place, edit in _edits(old, new, by="place"))
        detail = f"It is a new required dependency. In {edits}." if is_new else f"In {edits}."
        paths = {each.path for each in (*old, *new)}.intersection(change.paths) or _including(changes, change)
        yield Incompatibility(name, Severity.CHANGED if is_new else Severity.NOTE, detail, tuple(sorted(paths)))
    for path in sorted({each.path for each in (*before, *after) if each.locked}):
        old, new = ([each for each in side if each.path == path] for side in (before, after))
        locked = [edit for _, edit in _edits(old, new, by="name")]
        detail = f"It changes {count(len(locked), 'locked package')}: {first_few(locked, 5, '; ')}."
        yield Incompatibility(path, Severity.NOTE, detail, (path,), "\n".join(locked) if len(locked) > 5 else "")


def _edits(old: Iterable[Declaration], new: Iterable[Declaration], *, by: str) -> Iterator[tuple[str, str]]:
    """Yields what happened, in words, for each value of the attribute `by`."""
    texts: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, declarations in enumerate((old, new)):
        for declaration in declarations:
            texts[getattr(declaration, by)][side].add(declaration.text)
    for key, sides in sorted(texts.items()):
        before, after = (" and ".join(sorted(side)) for side in sides)
        if before and after:
            yield key, f"{before} becomes {after}" if before != after else f"{after} is included differently"
        else:
            yield key, f"{after} is added" if after else f"{before} is removed"


def _including(changes: DependencyChanges, change: Change) -> set[str]:
    """Returns the changed files that include others, and so may bring in a dependency from an unchanged file."""
    files = (file for side in (changes.base, changes.head) for file in side.files.values())
    return {file.path for file in files if file.includes}.intersection(change.paths)


def _unreadable(changes: DependencyChanges, change: Change) -> Iterator[Incompatibility]:
    base, head = changes.base, changes.head
    for path, faults in head.faults.items():
        old_faults = base.faults.get(path, [])
        if faults and (path in change.written or faults != old_faults):
            is_required = role_of_file(path) is Role.REQUIRED or path == "pyproject.toml"
            is_broken = is_required and path in base.files and not old_faults and "${" not in str(faults)
            outcome = "can no longer be installed" if is_broken else "cannot be read, so its changes may be missed"
            detail = f"{path} {outcome}: {first_few(faults, 3, '; ')}."
            severity = Severity.BROKEN if is_broken else Severity.UNCHECKED
            yield Incompatibility(f"{path} (syntax)", severity, detail, (path, *change.removed))
        elif path in change.written and path in base.files and not base.files[path].readable:
            detail = f"{path} cannot be read on base, so its changes are not known: {old_faults[0]}."
            yield Incompatibility(f"{path} (syntax)", Severity.UNCHECKED, detail, (path,))


def _lost_extras(changes: DependencyChanges) -> Iterator[Incompatibility]:
    for path, old in changes.base.files.items():
        new = changes.head.files.get(path)
        if old.extras and new and new.extras is not None and not in_tooling_folder(path):
            for extra in sorted({*map(canonicalize_name, old.extras)} - {*map(canonicalize_name, new.extras)}):
                if role_of_group(extra, Role.OPTIONAL) is Role.OPTIONAL:
                    detail = f"The extra is gone from {path}, so those who ask for it no longer get its packages."
                    yield Incompatibility(f"{old.project}[{extra}]", Severity.CHANGED, detail, (path,))


def _python_versions(changes: DependencyChanges) -> Iterator[Incompatibility]:
    before, after = _required_pythons(changes.base), _required_pythons(changes.head)
    known = {dirname(path) for path, file in changes.base.files.items() if file.project and file.readable}
    for folder, (path, new) in after.items():
        old = before.get(folder, ("", ""))[1]
        if old == new or not (old or folder in known):
            continue
        name = f"requires-python ({folder})" if folder else "requires-python"
        try:
            lost = set(SpecifierSet(old).filter(_PYTHONS)).difference(SpecifierSet(new).filter(_PYTHONS))
        except InvalidSpecifier as error:
            yield Incompatibility(name, Severity.UNCHECKED, f"The Python of {path} cannot be read: {error}.", (path,))
            continue
        detail = f"In {path}: Python {old or 'of any version'} becomes {new}."
        if lost:
            detail += " Users of the other versions can no longer install the release."
        yield Incompatibility(name, Severity.CHANGED if lost else Severity.NOTE, detail, (path,))


def _required_pythons(declared: Declared) -> dict[str, tuple[str, str]]:
    """Returns, for each project's folder, the file that names its Python and what it says."""
    files = (file for file in reversed(declared.files.values()) if not in_tooling_folder(file.path))
    return {dirname(file.path): (file.path, file.requires_python) for file in files if file.requires_python}
