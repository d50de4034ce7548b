"""Everything that a report shows, gathered in one value."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.backport import Backport
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.model.run import CheckResult, PlannedCheck, Run, Verdict
from backport_evidence.model.shards import IDLE


class Note(Struct, frozen=True, omit_defaults=True):
    """A person's own words. A withdrawn note keeps its id, so that a posted copy does not bring it back."""

    id: str
    author: str
    time: str
    text: str
    withdrawn: bool = False
    waives: str = ""  # for a waiver, the digest of the patch that it vouches for


class Evidence(Struct, frozen=True):
    backport: Backport | None
    run: Run | None
    stale: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    other_than: str = ""  # what a reader would take the run to be about, when it is not
    imported: tuple[ExternalResults, ...] = ()
    scope: tuple[str, ...] = ()  # sentences, in Markdown, on which commits of a split series the run covers
    release_moved: bool = False  # whether that is among the reasons why it is `stale`


def join(newest: Run, older: Iterable[Run]) -> Run:
    """Gives each check that `newest` plans its latest result for the same commits and settings.

    `older` is read, newest first, only as far as needed. A check with no result is `not-run`.
    """
    results = {result.check: result for result in newest.results}
    commits = newest.subject.base, newest.subject.head
    for run in older if len(results) < len(newest.planned) else ():
        if (run.subject.base, run.subject.head) != commits:
            continue
        for result in run.results:
            if result.check not in results:
                results[result.check] = replace(result, remarks=(*result.remarks, f"From run {run.id}."))
        if all(check in results for check in newest.planned):
            break
    joined = {check: results.get(check) or _missing(check, newest) for check in newest.planned}
    for check in newest.planned:
        if check.shard and check in results and (whole := results.get(replace(check, shard=""))):
            # A shard's tests are the whole check's too, so only those with another verdict count again.
            known = {(finding.id, finding.verdict) for finding in whole.findings} | {(IDLE, Verdict.SKIPPED)}
            news = tuple(finding for finding in joined[check].findings if (finding.id, finding.verdict) not in known)
            joined[check] = replace(joined[check], findings=news)
            if not news:
                del joined[check]
    return replace(newest, planned=tuple(joined), results=tuple(joined.values()))


def merge_notes(*collections: Iterable[Note]) -> tuple[Note, ...]:
    """Returns each note once, oldest first. A withdrawn copy wins over any other."""
    merged: dict[str, Note] = {}
    for notes in collections:
        for note in notes:
            if note.withdrawn or note.id not in merged:
                merged[note.id] = note
    return tuple(sorted(merged.values(), key=lambda note: note.time))


def _missing(check: PlannedCheck, run: Run) -> CheckResult:
    return CheckResult.not_run(check, check.platform or run.environment.platform, "It has not been run on this head.")
