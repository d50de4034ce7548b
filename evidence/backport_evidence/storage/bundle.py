"""Packs a run into one file, to carry it to another machine. What is read from a bundle is checked, not trusted."""

import errno
import lzma
import re
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import Artifact, CheckResult, Picture, Run
from backport_evidence.storage import codec

MOST_BYTES = 2 * 2**30  # unpacked
MOST_RECORD_BYTES = 128 * 2**20
MOST_FILES = 50_000
_RECORD = "bundle.json"
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_DAMAGE = (ValueError, KeyError, EOFError, RecursionError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


class BundleManifest(Struct, frozen=True):
    run: Run
    checks: tuple[str, ...]  # those that its shards, all together, were asked to run


def write_bundle(file: BinaryIO, record: BundleManifest, run_folder: Path, read_log: Callable[[Path], str]) -> None:
    """Writes a run and its files. A bundle may be public, so logs pass through `read_log` and variables stay out."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(_RECORD, codec.encode_versioned(record))
        for result in record.run.results:
            logs = set(_logs(result))
            for name in filter(lambda name: (run_folder / name).is_file(), _files(result)):
                if name in logs:
                    archive.writestr(name, read_log(run_folder / name))
                else:
                    archive.write(run_folder / name, name)


class Bundle:
    def __init__(self, name: str, file: Path | BinaryIO) -> None:
        self.name = name
        self._file = file
        with self._opened() as archive:
            members = archive.infolist()
            too_much = len(members) > MOST_FILES or sum(member.file_size for member in members) > MOST_BYTES
            if too_much or archive.getinfo(_RECORD).file_size > MOST_RECORD_BYTES:
                raise RefusedError(
                    f"{name} is too large: a bundle holds up to {MOST_FILES:,} files and {MOST_BYTES // 2**30} GiB, "
                    f"of which {MOST_RECORD_BYTES // 2**20} MiB are results.",
                    hint="Keep fewer `artifacts`, or use more shards.",
                )
            with archive.open(_RECORD) as stored:
                self.record = codec.decode_versioned(stored.read(MOST_RECORD_BYTES).decode(), BundleManifest, name)
            _check_ids_and_paths(self.record.run)

    def unpack(self, result: CheckResult, run_folder: Path, part: str) -> CheckResult:
        """Copies only the result's files, to the folder `part` within its check's. Returns it with the new paths."""
        check_folder = f"checks/{result.check.name}/"

        def moved(path: str) -> str:
            return f"{check_folder}{part}/{path.removeprefix(check_folder)}"

        def moved_picture(picture: Picture) -> Picture:
            return replace(picture, panels=tuple(replace(panel, path=moved(panel.path)) for panel in picture.panels))

        with self._opened() as archive:
            for name in set(archive.namelist()).intersection(_files(result)):
                target = run_folder / moved(name)
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(name) as packed, target.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
        findings = tuple(replace(old, pictures=tuple(map(moved_picture, old.pictures))) for old in result.findings)
        artifacts = tuple(Artifact(moved(old.path), old.size) for old in result.artifacts)
        executions = tuple(replace(old, folder=moved(old.folder)) for old in result.executions)
        return replace(result, findings=findings, artifacts=artifacts, executions=executions)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._file) as archive:
                yield archive
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise RefusedError(f"{self.name} cannot be read: {error.strerror}.", hint="Check the path.") from error
        except (OSError, *_DAMAGE) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise  # The disk is at fault.
            raise damaged(self.name, error) from error


def damaged(name: str, reason: object) -> RefusedError:
    hint = "Make it again with `backport validate --export FILE`."
    return RefusedError(f"{name} is not a sound bundle: {reason}", hint=hint)


def _logs(result: CheckResult) -> list[str]:
    return [f"{execution.folder}/output.log" for execution in result.executions]


def _files(result: CheckResult) -> list[str]:
    return list(dict.fromkeys([*_logs(result), *(artifact.path for artifact in result.artifacts)]))


def _check_ids_and_paths(run: Run) -> None:
    """Raises ValueError for an odd commit id or path, because reports and git use these without escaping."""
    commits = [run.subject.base, run.subject.head]
    for result in run.results:
        commits += [cause.commit for finding in result.findings for cause in finding.caused_by]
        if result.carried_from:
            commits.append(result.carried_from)
        if any(finding.check != result.check.name for finding in result.findings):
            raise ValueError("a finding is filed under another check")
        for path in _files(result):
            parts = path.split("/")
            if parts[:2] != ["checks", result.check.name] or {"", ".", ".."} & set(parts) or "\0" in path:
                raise ValueError(f"the path {path!r} is outside its check's folder")
    if not all(map(_COMMIT.fullmatch, commits)):
        raise ValueError("it names a commit by something other than its id")
