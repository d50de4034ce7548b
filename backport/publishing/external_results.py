"""Ties other CI's results to a commit."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from backport.forge.connection import Connection, Destination
from backport.forge.github.check_runs import read_checks
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.validating.evidence import redactor_for
from backport_evidence.errors import RefusedError
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.storage.junit_reader import read_junit
from backport_evidence.storage.store import Store

_LARGEST_FILE = 64 * 2**20


def require_commit(repository: Repository, revision: str) -> str:
    commit = repository.git.commit_id(revision)
    if commit is None:
        raise RefusedError(f"'{revision}' is not a commit of this clone.", hint="Fetch it, or correct --commit.")
    return commit


def read_files(files: Sequence[Path], commit: str, name: str | None) -> list[ExternalResults]:
    """With a `name`, the files make one source together. Otherwise each goes by its path."""
    read = {str(file): _read(file, commit) for file in files}
    if name and read:
        return [
            ExternalResults(name, "junit", commit, tuple(result for each in read.values() for result in each.results))
        ]
    return list(read.values())


def fetch_checks(repository: Repository, destination: Destination, commit: str) -> ExternalResults:
    client = Connection(repository, Branches(repository, destination.remote), destination).client
    checks = read_checks(client, commit)
    if checks is None:
        raise RefusedError(f"{client.address.slug} does not have {commit[:8]}.", hint="Run `backport publish` first.")
    return checks


def attach(repository: Repository, imported: Sequence[ExternalResults]) -> None:
    """Redacted now, since the job that posts them may not know this one's secrets."""
    store, redactor = Store(repository.data), redactor_for(repository)
    for each in imported:
        store.save_imported(redactor.deep(each), each.source)


def with_checks(repository: Repository, evidence: Evidence, head: str, checks: ExternalResults | None) -> Evidence:
    """The evidence for a PR that is at `head`, with the checks that have just been read."""
    if checks and checks.results:
        attach(repository, [checks])
    return replace(evidence, imported=redactor_for(repository).deep(Store(repository.data).imported(head)))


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
        raise RefusedError(
            f"{file} cannot be read as JUnit XML: {error}.", hint="Give the file that the test runner wrote."
        ) from error
