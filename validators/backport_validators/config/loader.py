"""Finds the configuration, and the files that it brings along."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from posixpath import normpath
from typing import Any, NamedTuple, cast

from msgspec import to_builtins

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import PlannedCheck
from backport_evidence.storage import codec
from backport_validators.config.files import config_files
from backport_validators.config.parser import Config, parse_config
from backport_validators.system.git import Git, to_bytes
from backport_validators.system.git_trees import Change, Tree, is_within
from backport_validators.system.hardware import Platform
from backport_validators.workspace.workspace import SharedFile

_LARGEST_ENTRY = 2**30
_LARGEST_IN_MEMORY = 2**20
_log = logging.getLogger(__name__)


class LoadedConfig(NamedTuple):
    config: Config
    origin: str
    file_name: str
    content: bytes
    shared: Mapping[str, SharedFile]
    places: tuple[Path, ...]  # where the files that it names are, if not on head
    table: dict[str, Any]
    shared_digests: bytes = b""  # the path and the SHA-256 of each of `shared`
    folder: Path | None = None  # where the file is, if it is on disk
    trial: bool = False  # as in a Run

    def on(self, platform: str | None) -> "LoadedConfig":
        """Returns the configuration as it holds on that platform, or with None on this machine."""
        if platform == self.config.hardware.platform:
            return self
        return self._replace(config=parse_config(self.table, self.origin, cast(Platform | None, platform)))

    def with_servers(self, commands: Sequence[str]) -> "LoadedConfig":
        """Adds a server and a `serving` check of it for each command, as --serve asks."""
        if not commands:
            return self
        servers, checks = dict(self.table.get("server", {})), dict(self.table.get("check", {}))
        if "tests" in self.config.checks:  # It may be the default, which any other table would replace.
            checks = {"tests": {"kind": "pytest"}} | checks
        names = (f"serving-{number}" if number > 1 else "serving" for number in count(1))
        for command in commands:
            if not re.search(r"\{port\}|\$\{?PORT\b", command):
                hint = "Write {port} where it takes its port, as in --serve 'vllm serve MODEL --port {port}'."
                raise RefusedError(f"--serve cannot tell '{command}' which port to use.", hint=hint)
            name = next(name for name in names if name not in servers and name not in checks)
            servers[name], checks[name] = {"run": command}, {"kind": "serving", "server": name}
        table = self.table | {"server": servers, "check": checks}
        return self._replace(
            table=table, config=parse_config(table, self.origin), origin=f"{self.origin}, with --serve"
        )

    def keep_copy(self, run_folder: Path) -> None:
        if self.file_name:
            (run_folder / "configuration.toml").write_bytes(self.content)

    def plan(self) -> tuple[PlannedCheck, ...]:
        """Returns the enabled checks, each with a fingerprint of all the settings that it depends on."""
        config = self.config
        settings = to_builtins(config.settings)
        if not config.settings.share:
            del settings["share"]  # The first release's fingerprints lack it.
        common = hashlib.sha256(to_bytes(codec.encode([settings, config.models, config.hardware.platform])))
        common.update(self.shared_digests)
        planned = []
        for name, check in config.checks.items():
            # The first release's fingerprints lack these keys.
            unset = [key for key in ("python", "requirements", "concurrency") if not getattr(check, key, None)]
            keys = {key: value for key, value in to_builtins(check).items() if key not in unset}
            own = to_bytes(codec.encode([keys, *(config.services[service] for service in check.services)]))
            fingerprint = hashlib.sha256(common.digest() + own).hexdigest()
            planned.append(PlannedCheck(name, check.kind, fingerprint, config.hardware.platform))
        return tuple(planned)


def load_config(explicit: Path | None, checkout: Git, change: Change) -> LoadedConfig:
    trees = {"head": change.head} | ({"the source branch": change.upstream} if change.upstream else {})
    on_disk = (explicit.absolute().parent, checkout.folder) if explicit else (checkout.folder,)
    for file in config_files(explicit, checkout, {name: tree.commit for name, tree in trees.items()}):
        if (table := file.table()) is not None:
            _log.debug("the configuration is %s, the first file that has one", file.origin)
            config = parse_config(table, file.origin)
            entries = config.settings.files
            places: list[Path | Tree] = [Tree(checkout, file.commit)] if file.commit else [*on_disk]
            reads_disk = entries and not file.commit
            if reads_disk and checkout.attempt("config", "--bool", "core.sparseCheckout").text == "true":
                places.append(Tree(checkout, "HEAD"))  # A sparse checkout has files that are not on disk.
            shared = _shared_files(entries, file.origin, places)
            digests = b"".join(to_bytes(path) + shared[path].digest() for path in sorted(shared))
            folder = None if file.commit else on_disk[0]
            return LoadedConfig(config, file.origin, file.name, file.content, shared, on_disk, table, digests, folder)
    if explicit:
        raise RefusedError(f"{explicit} has no [tool.backport] table.", hint="Add one, or name another file.")
    _log.debug("no configuration is in the checkout or on %s, so the defaults hold", " or ".join(trees))
    return LoadedConfig(parse_config({}, "defaults"), "none, so the defaults", "", b"", {}, on_disk, {})


def is_trial(explicit: LoadedConfig, checkout: Git, change: Change) -> bool:
    """Whether a configuration that --config names says something else about the checks than the one in force."""
    try:
        usual = load_config(None, checkout, change)
    except RefusedError:
        return True
    return (about_checks(explicit.table), explicit.shared_digests) != (about_checks(usual.table), usual.shared_digests)


def about_checks(table: dict[str, Any]) -> dict[str, Any]:
    """Returns a configuration's table without the part that has no say in a verdict."""
    return {key: value for key, value in table.items() if key != "github"}


def _shared_files(entries: Iterable[str], origin: str, places: Iterable[Path | Tree]) -> dict[str, SharedFile]:
    """Reads each entry of `files` from the first place that has it."""
    shared: dict[str, SharedFile] = {}
    for entry in entries:
        found = next(filter(None, (_files_at(normpath(entry), place) for place in places)), None)
        if not found:
            message = f"{origin}: `files` names '{entry}', which is not beside that configuration."
            raise RefusedError(message, hint="Add it there, or take it out of `files`.")
        shared |= found
    return shared


def _files_at(entry: str, place: Path | Tree) -> dict[str, SharedFile]:
    if isinstance(place, Tree):
        contents = place.read(path for path in place.files if is_within(path, entry))
        return {path: SharedFile(content, place.files[path].executable) for path, content in contents.items()}
    paths = {path: path.relative_to(place) for path in (place / entry, *(place / entry).rglob("*")) if path.is_file()}
    files = [path for path in paths if {"__pycache__", ".git"}.isdisjoint(paths[path].parts)]
    if sum(path.stat().st_size for path in files) > _LARGEST_ENTRY:
        raise RefusedError(
            f"`files` names '{entry}', which is over {_LARGEST_ENTRY // 2**20} MiB.",
            hint="It is for scripts and small data. Give the path of anything larger to the check in `env`.",
        )
    return {paths[path].as_posix(): _shared_file(path) for path in files}


def _shared_file(path: Path) -> SharedFile:
    """Reads a small file at once, so that both sides get the same script though it is edited during the run."""
    is_small = path.stat().st_size <= _LARGEST_IN_MEMORY
    return SharedFile(path.read_bytes() if is_small else path, os.access(path, os.X_OK))
