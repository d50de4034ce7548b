"""Keeps runs, notes and imported results on disk."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from backport_evidence.model.evidence import Note, join
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.model.run import ComparedCommits, Run
from backport_evidence.storage import codec
from backport_evidence.storage.codec import file_name
from backport_evidence.verdicts.diff_coverage import with_diff_coverage
from backport_evidence.verdicts.earlier_failures import with_earlier_failures


class _Notes(Struct):
    branch: str
    notes: tuple[Note, ...]


class _RunHeader(Struct):
    subject: ComparedCommits


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def run_folder(self, run_id: str) -> Path:
        return self.folder / "runs" / run_id

    def new_run_id(self) -> str:
        """Makes the next run's folder and returns its id. Runs are numbered, because clocks go backwards."""
        run_id = str(max(self._run_numbers(), default=0) + 1)
        self.run_folder(run_id).mkdir(parents=True)
        return run_id

    def save(self, run: Run) -> None:
        codec.save(self.run_folder(run.id) / "run.json", run)

    def latest(self, wanted: Callable[[ComparedCommits], bool]) -> Run | None:
        """Returns the newest wanted run, joined with earlier results for the same commits, and judged as a whole."""
        paths = (self.run_folder(str(number)) / "run.json" for number in sorted(self._run_numbers(), reverse=True))
        for path in paths:
            header = codec.load(path, _RunHeader)
            if header and wanted(header.subject) and (newest := codec.load(path, Run)):
                joined = join(newest, filter(None, (codec.load(older, Run) for older in paths)))
                return with_diff_coverage(with_earlier_failures(joined), self.notes(newest.subject.notes_owner))
        return None

    def subjects(self) -> list[ComparedCommits]:
        """Returns what each run compared, newest first."""
        paths = (self.run_folder(str(number)) / "run.json" for number in sorted(self._run_numbers(), reverse=True))
        return [header.subject for path in paths if (header := codec.load(path, _RunHeader))]

    def latest_on(self, commits: ComparedCommits) -> Run | None:
        """Returns `latest` for these two commits, whatever names they went by."""
        return self.latest(lambda other: (other.base, other.head) == (commits.base, commits.head))

    def failure_mark(self, head: str) -> Path:
        """Returns the file that exists if it was this clone that last turned the commit's status to `failure`."""
        return self.folder / "failure-statuses" / head

    def notes(self, branch: str) -> tuple[Note, ...]:
        stored = codec.load(self.folder / "notes" / file_name(branch), _Notes)
        return stored.notes if stored else ()

    def save_notes(self, branch: str, notes: tuple[Note, ...]) -> None:
        codec.save(self.folder / "notes" / file_name(branch), _Notes(branch, notes))

    def imported(self, commit: str) -> tuple[ExternalResults, ...]:
        stored = (codec.load(path, ExternalResults) for path in (self.folder / "imported" / commit).glob("*.json"))
        return tuple(sorted(filter(None, stored), key=lambda batch: (batch.kind, batch.source)))

    def save_imported(self, imported: ExternalResults, name: str) -> None:
        """Stores the results, replacing those that their commit had under `name`."""
        codec.save(self.folder / "imported" / imported.commit / file_name(f"{imported.kind} {name}"), imported)

    def _run_numbers(self) -> list[int]:
        return [int(path.name) for path in (self.folder / "runs").glob("*") if path.name.isdecimal()]
