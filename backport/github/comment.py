"""Keeps one evidence comment on a pull request."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.github.hidden import hide, reveal
from backport_evidence.evidence import Evidence, Note, merge_notes
from backport_evidence.reports.detail import GITHUB_LIMIT
from backport_evidence.reports.markdown import render_markdown

if TYPE_CHECKING:
    from backport.github.client import Client, Comment

MARKER = "<!-- backport:evidence -->"
Action = Literal["created", "updated", "unchanged"]


class PostedNotes(Struct):
    """The notes travel with the comment, so that a run in another clone does not wipe them."""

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


def post_evidence(client: "Client", number: int, evidence: Evidence, keep: Validated | None = None) -> Posted:
    """A comment that is about the commits in `keep` stays as it is."""

    def ours() -> list["Comment"]:
        # Anyone can paste the marker.
        return [
            each for each in client.comments(number) if each.body.startswith(MARKER) and each.author == client.login
        ]

    existing = ours()
    earlier = filter(None, (reveal("notes", each.body, PostedNotes) for each in existing))
    evidence = replace(evidence, notes=merge_notes(evidence.notes, *(each.notes for each in earlier)))
    if keep and existing and reveal("validated", existing[0].body, Validated) == keep:
        return Posted("unchanged", existing[0].url, evidence.notes, kept=True)
    body = comment_body(evidence)
    action: Action = "unchanged"
    if not existing:
        created = client.create_comment(number, body, lambda: next(iter(ours()), None))
        # Another run, or a try of ours that seemed to fail, may have posted meanwhile.
        existing, action = ours() or [created], "created"
    kept, *surplus = existing
    if kept.body.replace("\r\n", "\n").strip() != body:
        client.edit_comment(number, kept.id, body)
        action = "created" if action == "created" else "updated"
    for each in surplus:
        client.delete_comment(number, each.id)
    return Posted(action, kept.url, evidence.notes)
