"""Runs, notes and imported results on disk."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from backport_evidence.model.evidence import Note, join
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.model.run import ComparedCommits, Run
from backport_evidence.storage import codec


class _Notes(Struct):
    branch: str
    notes: tuple[Note, ...]


class _Heading(Struct):
    subject: ComparedCommits


def file_name(branch: str) -> str:
    """Branch names can be too long for a file, or differ only in case."""
    return hashlib.sha256(branch.encode(errors="surrogateescape")).hexdigest()[:16] + ".json"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def new_run_id(self) -> str:
        """Runs are numbered, because clocks go backwards."""
        run_id = str(max(self._run_numbers(), default=0) + 1)
        self.run_folder(run_id).mkdir(parents=True)
        return run_id

    def save(self, run: Run) -> None:
        codec.save(self.run_folder(run.id) / "run.json", run)

    def latest(self, wanted: Callable[[ComparedCommits], bool]) -> Run | None:
        """The newest wanted run, joined with earlier results for the same commits."""
        paths = self._run_files()
        for path in paths:
            heading = codec.load(path, _Heading)
            if heading and wanted(heading.subject) and (newest := codec.load(path, Run)):
                return join(newest, filter(None, (codec.load(older, Run) for older in paths)))
        return None

    def notes(self, branch: str) -> tuple[Note, ...]:
        stored = codec.load(self.folder / "notes" / file_name(branch), _Notes)
        return stored.notes if stored else ()

    def save_notes(self, branch: str, notes: tuple[Note, ...]) -> None:
        codec.save(self.folder / "notes" / file_name(branch), _Notes(branch, notes))

    def imported(self, commit: str) -> tuple[ExternalResults, ...]:
        stored = (codec.load(path, ExternalResults) for path in (self.folder / "imported" / commit).glob("*.json"))
        return tuple(sorted(filter(None, stored), key=lambda each: (each.kind, each.source)))

    def save_imported(self, imported: ExternalResults, name: str) -> None:
        """It replaces what that commit had under `name`."""
        codec.save(self.folder / "imported" / imported.commit / file_name(f"{imported.kind} {name}"), imported)

    def _run_numbers(self) -> list[int]:
        return [int(path.name) for path in (self.folder / "runs").glob("*") if path.name.isdecimal()]

    def _run_files(self) -> Iterator[Path]:
        return (self.run_folder(str(number)) / "run.json" for number in sorted(self._run_numbers(), reverse=True))
