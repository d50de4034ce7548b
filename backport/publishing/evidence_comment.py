"""Keeps one evidence comment on a pull request."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.forge.html_comment_data import hidden_tail, hide, reveal
from backport_evidence.model.evidence import Evidence, Note, merge_notes
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.reports.size_limit import GITHUB_LIMIT

if TYPE_CHECKING:
    from backport.forge.github.client import Client, Comment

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


def own_comments(client: "Client", number: int, marker: str = MARKER) -> list["Comment"]:
    # Anyone can paste the marker.
    return [each for each in client.comments(number) if each.body.startswith(marker) and each.author == client.login]


def notes_in(comments: Iterable["Comment"]) -> tuple[Note, ...]:
    posted = filter(None, (reveal("notes", hidden_tail(each.body), PostedNotes) for each in comments))
    return merge_notes(*(each.notes for each in posted))


def is_about(comments: Sequence["Comment"], commits: Validated) -> bool:
    return bool(comments) and reveal("validated", hidden_tail(comments[0].body), Validated) == commits


def post_evidence(
    client: "Client", number: int, evidence: Evidence, existing: Sequence["Comment"] | None, *, keep: bool = False
) -> Posted:
    """`existing` are our comments, or None on a PR that we have just opened. With `keep`, they stay as they are."""
    evidence = replace(evidence, notes=merge_notes(evidence.notes, notes_in(existing or ())))
    if keep and existing:
        return Posted("unchanged", existing[0].url, evidence.notes, kept=True)
    body = comment_body(evidence)
    return Posted(
        *keep_one(client, number, MARKER, body, existing or (), look_again=existing is not None), evidence.notes
    )


def keep_one(
    client: "Client", number: int, marker: str, body: str, existing: Sequence["Comment"], *, look_again: bool
) -> tuple[Action, str]:
    """Leaves one comment of ours with that marker, and returns its URL.

    `look_again` finds one that another run posted meanwhile. Otherwise the next run does.
    """
    action: Action = "unchanged"
    if not existing:
        created = client.create_comment(number, body, lambda: next(iter(own_comments(client, number, marker)), None))
        existing, action = (own_comments(client, number, marker) if look_again else []) or [created], "created"
    kept, *surplus = existing
    if kept.body.replace("\r\n", "\n").strip() != body:
        client.edit_comment(number, kept.id, body)
        action = "created" if action == "created" else "updated"
    for each in surplus:
        client.delete_comment(number, each.id)
    return action, kept.url
