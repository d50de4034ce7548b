"""Finds the configuration, and the files that it brings along."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from posixpath import normpath
from typing import NamedTuple

from backport_evidence import codec
from backport_evidence.errors import RefusedError
from backport_evidence.runs import PlannedCheck
from backport_validators.config import Config, parse_config, read_table
from backport_validators.git import to_bytes
from backport_validators.trees import Change, Tree, is_within
from backport_validators.workspace import SharedFile

FILE_NAMES = ("backport.toml", "pyproject.toml")


class LoadedConfig(NamedTuple):
    config: Config
    origin: str
    file_name: str
    content: bytes
    shared: Mapping[str, SharedFile]
    places: tuple[Path, ...]  # where the files that it names are, if not on head

    def plan(self) -> tuple[PlannedCheck, ...]:
        config = self.config
        common = hashlib.sha256(to_bytes(codec.encode([config.settings, config.models, config.hardware.platform])))
        for path, file in sorted(self.shared.items()):
            common.update(to_bytes(path) + hashlib.sha256(file.content).digest())
        planned = []
        for name, check in config.checks.items():
            own = to_bytes(codec.encode([check, *(config.targets[each] for each in check.targets)]))
            planned.append(PlannedCheck(name, check.kind, hashlib.sha256(common.digest() + own).hexdigest()))
        return tuple(planned)


class _Candidate(NamedTuple):
    file_name: str
    origin: str
    content: bytes
    places: tuple[Path | Tree, ...]  # where `files` are looked for


def load_config(explicit: Path | None, checkout: Path, change: Change) -> LoadedConfig:
    for candidate in [_explicit(explicit, checkout)] if explicit else _candidates(checkout, change):
        table = read_table(candidate.content, candidate.file_name, candidate.origin)
        if table is not None:
            config = parse_config(table, candidate.origin)
            shared = dict(_shared_files(config.settings.files, candidate))
            places = (*([explicit.absolute().parent] if explicit else []), checkout)
            return LoadedConfig(config, candidate.origin, candidate.file_name, candidate.content, shared, places)
    if explicit:
        raise RefusedError(f"{explicit} has no [tool.backport] table.", hint="Add one, or name another file.")
    return LoadedConfig(parse_config({}, "defaults"), "none, so the defaults", "", b"", {}, (checkout,))


def _explicit(path: Path, checkout: Path) -> _Candidate:
    try:
        return _Candidate(path.name, path.name, path.read_bytes(), (path.parent, checkout))
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.", hint="Correct --config.") from error


def _candidates(checkout: Path, change: Change) -> Iterator[_Candidate]:
    for name in FILE_NAMES:
        if (checkout / name).is_file():
            yield _Candidate(name, name, (checkout / name).read_bytes(), (checkout,))
    for where, tree in (("head", change.head), ("the source branch", change.upstream)):
        if tree:
            for name, content in tree.read(FILE_NAMES).items():
                yield _Candidate(name, f"{name} of {where} ({tree.commit[:8]})", content, (tree,))


def _shared_files(entries: Iterable[str], candidate: _Candidate) -> Iterator[tuple[str, SharedFile]]:
    for entry in entries:
        found = next(filter(None, (_files_at(normpath(entry), place) for place in candidate.places)), None)
        if not found:
            raise RefusedError(
                f"{candidate.origin}: `files` names '{entry}', which is not beside that configuration.",
                hint="Add it there, or take it out of `files`.",
            )
        yield from found.items()


def _files_at(entry: str, place: Path | Tree) -> dict[str, SharedFile]:
    if isinstance(place, Tree):
        contents = place.read(path for path in place.files if is_within(path, entry))
        return {path: SharedFile(content, place.files[path].executable) for path, content in contents.items()}
    return {
        path.relative_to(place).as_posix(): SharedFile(path.read_bytes(), os.access(path, os.X_OK))
        for path in (place / entry, *(place / entry).rglob("*"))
        if path.is_file() and not {"__pycache__", ".git"} & set(path.relative_to(place).parts)
    }
