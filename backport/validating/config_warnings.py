"""Warns when the series or the checkout has a say in how the series is judged, and when `share` cannot be met."""

from collections.abc import Iterator
from contextlib import suppress
from posixpath import normpath
from typing import Any

from backport.git.repository import Repository
from backport_evidence.errors import RefusedError
from backport_evidence.text import first_few
from backport_validators.config.files import FILE_NAMES, ConfigFile
from backport_validators.config.loader import LoadedConfig, about_checks
from backport_validators.system.git_trees import Change, Tree, is_within
from backport_validators.workspace.built_files import ignored_paths
from backport_validators.workspace.shared_paths import ignored_among, lfs_files, pointed_digest


def config_warnings(repository: Repository, change: Change, loaded: LoadedConfig) -> Iterator[str]:
    yield from _series_warnings(change, loaded)
    if edited := _uncommitted(repository, loaded):
        yield f"Uncommitted changes to {first_few(edited, 3)} decided how the checks ran. Commit or undo them."
    if loaded.config.settings.share:
        yield from _share_warnings(repository, change, loaded.config.settings.share)


def _series_warnings(change: Change, loaded: LoadedConfig) -> Iterator[str]:
    # A file that the series adds to `files` is how a fix brings its own proof.
    changed = [path for path in change.paths if path in change.base.files and _is_among_files(path, loaded)]
    quarantined: list[str] = []
    if names := [name for name in FILE_NAMES if name in change.paths]:
        before, after = _table_in(change.base), _table_in(change.head)
        if before != after:
            changed.insert(0, names[0])
            quarantined = sorted({*_quarantine(after)} - {*_quarantine(before)})
    if changed:
        excused = f" It puts {first_few(quarantined, 5)} in quarantine." if quarantined else ""
        yield f"The series changes the configuration of its own checks, in {first_few(changed, 3)}.{excused}"


def _uncommitted(repository: Repository, loaded: LoadedConfig) -> list[str]:
    """Returns the files of the configuration that were read from the checkout, and that HEAD has otherwise."""
    if loaded.folder is None or loaded.folder.resolve() != repository.root.resolve():
        return []
    changed = repository.changed_files()
    edited = [path for path in changed if _is_among_files(path, loaded)]
    if not (loaded.file_name in changed or loaded.shared):
        return edited
    committed = Tree(repository.git, "HEAD")
    if loaded.file_name not in committed.files:
        return edited
    if loaded.file_name in changed and _table_in(committed, (loaded.file_name,)) != about_checks(loaded.table):
        edited.insert(0, loaded.file_name)
    untracked = repository.git.fields("ls-files", "-z", "--others", "--exclude-standard") if loaded.shared else []
    return [*edited, *(path for path in untracked if path in loaded.shared)]


def _share_warnings(repository: Repository, change: Change, share: tuple[str, ...]) -> Iterator[str]:
    root, ignored = repository.root, ignored_paths(repository.git)
    for entry in share:
        stored = [path for path in lfs_files(repository.git, [entry]) if not pointed_digest(root / path)]
        if not stored and not ignored_among([entry], ignored, root):
            reason = "git ignores nothing there" if (root / entry).exists() else "the checkout lacks it"
            yield f"`share` names '{entry}', but {reason}, so the checks ran without it."
        if changed := [path for path in stored if path in change.paths and path in change.base.files]:
            yield f"The series changes {first_few(changed, 3)}, and `share` has only the checkout's version."


def _is_among_files(path: str, loaded: LoadedConfig) -> bool:
    return any(is_within(path, normpath(entry)) for entry in loaded.config.settings.files)


def _table_in(tree: Tree, names: tuple[str, ...] = FILE_NAMES) -> dict[str, Any]:
    """Returns what a commit's configuration says about the checks. One that cannot be read says nothing."""
    for name, content in tree.read(names).items():
        with suppress(RefusedError):
            if (table := ConfigFile(name, name, content).table()) is not None:
                return about_checks(table)
    return {}


def _quarantine(table: dict[str, Any]) -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _quarantine(value)
        elif key == "quarantine" and isinstance(value, list):
            yield from map(str, value)
