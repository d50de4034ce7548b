"""Keeps one evidence comment on a pull request."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.forge.html_comment_data import hidden_tail, hide, reveal
from backport.forge.interface import Forge
from backport.forge.model import Comment, Pull
from backport_evidence.model.evidence import Evidence, Note, merge_notes
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.reports.size_limit import GITHUB_LIMIT

MARKER = "<!-- backport:evidence -->"
_AT_CONFLICT = re.compile(rf"{MARKER}\s+\S+ \*\*Conflict\*\*")
Action = Literal["created", "updated", "unchanged"]


class PostedNotes(Struct):
    """The notes as they are hidden in the comment, so that a run in another clone does not wipe them."""

    notes: tuple[Note, ...]


class Validated(Struct):
    """The commits that a comment's verdict was current for."""

    base: str
    head: str


class Posted(NamedTuple):
    action: Action
    url: str
    notes: tuple[Note, ...]
    kept: bool = False  # whether it holds a current run that this clone lacks


def comment_body(evidence: Evidence) -> str:
    notes = "\n" + hide("notes", PostedNotes(evidence.notes)) if evidence.notes else ""
    notes = notes if len(notes) < GITHUB_LIMIT // 2 else ""
    run = None if evidence.stale else evidence.run
    hidden = notes + ("\n" + hide("validated", Validated(run.subject.base, run.subject.head)) if run else "")
    return f"{MARKER}\n{render_markdown(evidence, GITHUB_LIMIT - len(MARKER) - len(hidden) - 1)}{hidden}".rstrip()


def own_comments(forge: Forge, number: int, marker: str = MARKER) -> list[Comment]:
    """Returns the comments that start with `marker` and that we wrote. Anyone can paste the marker."""
    marked = (comment for comment in forge.comments(number) if comment.body.startswith(marker))
    return [comment for comment in marked if comment.author == forge.login]


def notes_in(comments: Iterable[Comment]) -> tuple[Note, ...]:
    posted = filter(None, (reveal("notes", hidden_tail(comment.body), PostedNotes) for comment in comments))
    return merge_notes(*(hidden.notes for hidden in posted))


def is_about(comments: Sequence[Comment], commits: Validated) -> bool:
    return bool(comments) and reveal("validated", hidden_tail(comments[0].body), Validated) == commits


def post_evidence(
    forge: Forge, number: int, evidence: Evidence, existing: Sequence[Comment] | None, *, keep: bool = False
) -> Posted:
    """Creates or updates the comment, unless `keep` is set. `existing` is None on a PR that we have just opened."""
    evidence = replace(evidence, notes=merge_notes(evidence.notes, notes_in(existing or ())))
    if keep and existing:
        return Posted("unchanged", existing[0].url, evidence.notes, kept=True)
    body = comment_body(evidence)
    action, url = upsert_comment(forge, number, MARKER, body, existing or (), look_again=existing is not None)
    return Posted(action, url, evidence.notes)


def retire_conflict_comment(forge: Forge, pull: Pull, evidence_url: str) -> None:
    """Replaces the PR author's call for help once another account has answered it. It would say "Conflict" for ever."""
    for comment in forge.comments(pull.number) if pull.author != forge.login else ():
        if comment.author == pull.author and _AT_CONFLICT.match(comment.body):
            text = f"The conflict has been taken over. The evidence is in [a later comment]({evidence_url})."
            forge.edit_comment(pull.number, comment.id, f"{MARKER}\n{text}\n{hidden_tail(comment.body)}".rstrip())


def upsert_comment(
    forge: Forge, number: int, marker: str, body: str, existing: Sequence[Comment], *, look_again: bool
) -> tuple[Action, str]:
    """Leaves exactly one comment of ours with that marker and body. Returns what was done, and its URL.

    `look_again` finds one that another run posted meanwhile. Otherwise the next run does.
    """
    action: Action = "unchanged"
    if not existing:
        created = forge.create_comment(number, body, lambda: next(iter(own_comments(forge, number, marker)), None))
        existing, action = (own_comments(forge, number, marker) if look_again else []) or [created], "created"
    kept, *surplus = existing
    if kept.body.replace("\r\n", "\n").strip() != body:
        forge.edit_comment(number, kept.id, body)
        action = "created" if action == "created" else "updated"
    for comment in surplus:
        forge.delete_comment(number, comment.id)
    return action, kept.url
