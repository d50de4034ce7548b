"""Adds and withdraws a person's notes."""

import secrets
from datetime import UTC, datetime

from backport.git.repository import Repository
from backport.validating.evidence import notes_owner
from backport_evidence.errors import RefusedError
from backport_evidence.model.evidence import Note, merge_notes
from backport_evidence.storage.store import Store


def add_note(repository: Repository, text: str) -> Note:
    if not text.strip():
        raise RefusedError("The note is empty.", hint='Give its text: backport note "Checked on an H100."')
    author = repository.git.attempt("var", "GIT_AUTHOR_IDENT").text.partition(" <")[0] or "Someone"
    note = Note(secrets.token_hex(3), author, datetime.now(UTC).isoformat(), text.strip())
    keep_notes(repository, note)
    return note


def withdraw_note(repository: Repository, note_id: str) -> None:
    notes = {note.id: note for note in Store(repository.data).notes(notes_owner(repository)) if not note.withdrawn}
    if note_id not in notes:
        listed = "".join(f"\n  {note.id}  {note.text[:60]}" for note in notes.values())
        raise RefusedError(f"There is no note '{note_id}'.", hint=f"This branch's notes are:{listed or ' none'}")
    keep_notes(repository, Note(note_id, "", notes[note_id].time, "", withdrawn=True))


def keep_notes(repository: Repository, *notes: Note, branch: str | None = None) -> None:
    store, owner = Store(repository.data), branch or notes_owner(repository)
    store.save_notes(owner, merge_notes(store.notes(owner), notes))
