"""Gathers a branch's record, latest run and notes into evidence that is fit to publish."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from backport.git.repository import Repository
from backport.record.reader import CurrentBackport
from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import ComparedCommits
from backport_evidence.storage.redaction import Redactor
from backport_evidence.storage.store import Store


def redactor_for(repository: Repository) -> Redactor:
    return Redactor(os.environ.items(), [repository.root])


def series_evidence(repository: Repository, current: CurrentBackport) -> Evidence:
    """Returns the evidence of the backport itself, whatever other commits have been compared since."""
    backport = current.backport
    store = Store(repository.data)
    run = store.latest(lambda subject: (subject.base, subject.head) == (backport.base, backport.head))
    run = run or store.latest(lambda subject: subject.branch == backport.branch)
    evidence = Evidence(backport, run, notes=store.notes(backport.branch), imported=store.imported(backport.head))
    if run and run.subject.head != backport.head:
        evidence = replace(evidence, stale=(f"head moved from {run.subject.head[:8]} to {backport.head[:8]}",))
    if run and run.subject.base != (tip := current.release_tip()):
        moved = f"the release moved from {run.subject.base[:8]} to {tip[:8]}"
        evidence = replace(evidence, stale=(*evidence.stale, moved), release_moved=True)
    return redactor_for(repository).deep(evidence)


def latest_evidence(repository: Repository, current: CurrentBackport | None, head: str | None = None) -> Evidence:
    """Returns the evidence of the last `validate` that concerns this checkout, or of the last one on `head`."""
    store = Store(repository.data)

    def concerns_us(subject: ComparedCommits) -> bool:
        return current is None or subject.branch in (None, current.backport.branch)

    run = (store.latest(lambda subject: subject.head == head) if head else None) or store.latest(concerns_us)
    if current and (run is None or run.subject.branch):
        return series_evidence(repository, current)
    stale = tuple(_moved_refs(repository, run.subject)) if run else ()
    imported = store.imported(run.subject.head) if run else ()
    evidence = Evidence(None, run, stale, store.notes(notes_owner(repository)), imported=imported)
    return redactor_for(repository).deep(evidence)


def checkout_evidence(repository: Repository, current: CurrentBackport | None) -> Evidence:
    """Returns the latest evidence, marked if it is about other commits than the ones at hand."""
    evidence = latest_evidence(repository, current)
    if evidence.run is None or evidence.backport:
        return evidence
    if current:
        return replace(evidence, other_than="this backport")
    here = evidence.run.subject.head == repository.git.commit_id("HEAD")
    return evidence if here else replace(evidence, other_than="this checkout")


def notes_owner(repository: Repository) -> str:
    return repository.branch() or "HEAD"


def _moved_refs(repository: Repository, subject: ComparedCommits) -> Iterator[str]:
    for side, name, commit in (("head", subject.head_name, subject.head), ("base", subject.base_name, subject.base)):
        now = repository.git.commit_id(name)
        if now and now != commit:
            yield f"{side} moved from {commit[:8]} to {now[:8]}"
