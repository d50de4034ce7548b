"""Reads other CI's results, and attaches them to a commit."""

from collections.abc import Sequence
from pathlib import Path

from backport.forge.connection import Connection, Destination
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.validating.evidence import redactor_for
from backport_evidence.errors import RefusedError
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.storage.junit_reader import read_junit
from backport_evidence.storage.store import Store

_LARGEST_FILE = 64 * 2**20


def read_files(files: Sequence[Path], commit: str, name: str | None) -> list[ExternalResults]:
    """Reads JUnit files. With a `name` they make one source together; otherwise each goes by its path."""
    read = {str(file): _read(file, commit) for file in files}
    if name and read:
        results = tuple(result for source in read.values() for result in source.results)
        return [ExternalResults(name, "junit", commit, results)]
    return list(read.values())


def fetch_checks(repository: Repository, destination: Destination, commit: str) -> ExternalResults:
    forge = Connection(repository, Branches(repository, destination.remote), destination).client
    checks = forge.read_checks(commit)
    if checks is None:
        raise RefusedError(f"{forge.address.slug} does not have {commit[:8]}.", hint="Run `backport publish` first.")
    return checks


def attach(repository: Repository, imported: Sequence[ExternalResults]) -> None:
    """Stores the results, redacted at once because the job that posts them may not know this one's secrets."""
    store, redactor = Store(repository.data), redactor_for(repository)
    for results in imported:
        store.save_imported(redactor.deep(results), results.source)


def _read(file: Path, commit: str) -> ExternalResults:
    try:
        with file.open("rb") as stream:
            content = stream.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE // 2**20} MiB")
        return ExternalResults(str(file), "junit", commit, read_junit(content))
    except OSError as error:
        raise RefusedError(f"{file} cannot be read: {error.strerror}.", hint="Check the path.") from error
    except ValueError as error:
        hint = "Give the file that the test runner wrote."
        raise RefusedError(f"{file} cannot be read as JUnit XML: {error}.", hint=hint) from error
