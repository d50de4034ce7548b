"""Keeps a branch's notes, and gathers them with its record and latest run into evidence that is fit to publish."""

import os
import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from backport.git.repository import Repository
from backport.record.reader import CurrentBackport
from backport_evidence.errors import RefusedError
from backport_evidence.model.evidence import Evidence, Note, merge_notes
from backport_evidence.model.run import ComparedCommits
from backport_evidence.storage.redaction import Redactor
from backport_evidence.storage.store import Store
from backport_evidence.verdicts.diff_coverage import with_diff_coverage


def redactor_for(repository: Repository) -> Redactor:
    return Redactor(os.environ.items(), [repository.root])


def series_evidence(repository: Repository, current: CurrentBackport) -> Evidence:
    """Returns the evidence of the backport itself, whatever other commits have been compared since."""
    backport = current.backport
    store = Store(repository.data)
    run = store.latest(lambda subject: (subject.base, subject.head) == (backport.base, backport.head))
    run = run or store.latest(lambda subject: subject.branch == backport.branch)
    notes = store.notes(backport.branch)
    run = run and with_diff_coverage(run, notes)  # It may have been made under another branch, with other waivers.
    evidence = Evidence(backport, run, notes=notes, imported=store.imported(backport.head))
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
    evidence = Evidence(None, run, stale, store.notes(_notes_owner(repository)), imported=imported)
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


def add_note(repository: Repository, text: str, waives: str = "") -> Note:
    if not text.strip():
        raise RefusedError("The note is empty.", hint='Give its text: backport note "Checked on an H100."')
    author = repository.git.attempt("var", "GIT_AUTHOR_IDENT").text.partition(" <")[0] or "Someone"
    note = Note(secrets.token_hex(3), author, datetime.now(UTC).isoformat(), text.strip(), waives=waives)
    keep_notes(repository, note)
    return note


def withdraw_note(repository: Repository, note_id: str) -> None:
    notes = {note.id: note for note in Store(repository.data).notes(_notes_owner(repository)) if not note.withdrawn}
    if note_id not in notes:
        listed = "".join(f"\n  {note.id}  {note.text[:60]}" for note in notes.values())
        raise RefusedError(f"There is no note '{note_id}'.", hint=f"This branch's notes are:{listed or ' none'}")
    keep_notes(repository, Note(note_id, "", notes[note_id].time, "", withdrawn=True))


def keep_notes(repository: Repository, *notes: Note, branch: str | None = None) -> None:
    store, owner = Store(repository.data), branch or _notes_owner(repository)
    store.save_notes(owner, merge_notes(store.notes(owner), notes))


def _notes_owner(repository: Repository) -> str:
    return repository.branch() or "HEAD"


def _moved_refs(repository: Repository, subject: ComparedCommits) -> Iterator[str]:
    for side, name, commit in (("head", subject.head_name, subject.head), ("base", subject.base_name, subject.base)):
        now = repository.git.commit_id(name)
        if now and now != commit:
            yield f"{side} moved from {commit[:8]} to {now[:8]}"
