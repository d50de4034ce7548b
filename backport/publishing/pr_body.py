"""Writes the title and the body of a backport's pull request, and reads back what is hidden in the body."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from backport.forge.html_comment_data import hide, reveal
from backport.forge.settings import GitHubSettings, fill
from backport.publishing.conflict_section import conflict_section
from backport_evidence.model.backport import Backport, Pick, Step
from backport_evidence.reports.escaping import code
from backport_evidence.reports.markdown.series import series_sections
from backport_evidence.reports.size_limit import GITHUB_LIMIT, DetailLevel, capped_table, fit
from backport_evidence.text import clip, count, first_few, printable

_START, _END = "<!-- backport:start -->", "<!-- backport:end -->"
# It never spans another start, so that a marker which a person deleted does not cost them their text.
_OURS = re.compile(rf"^{_START}(?:(?!^{_START}).)*?^{_END}", re.DOTALL | re.MULTILINE)
_HANDLED = re.compile(r"(?:\r?\n){0,2}^<!-- backport:handled \S+ -->", re.MULTILINE)
_ROOM_FOR_HANDLED = 200
_NAMED_IN_TITLE = 8


class Stack(Struct, frozen=True):
    """The parts of a split series that a part builds on, from the bottom up."""

    labels: tuple[str, ...] = ()
    branches: tuple[str, ...] = ()


class Handled(Struct, frozen=True):
    """Counts our own changes of the PR's draft state and of auto-merge. Any change beyond these is a person's.

    The author of a change tells nothing, since we may use that person's token. A change is counted before it is made,
    so after a failure in between we can still make it.
    """

    drafts: int = 0
    merges: int = 0
    conflict: bool = False  # whether it was published at a conflict, after which the evidence decides on the draft


class PullRecord(Struct, omit_defaults=True):
    """A copy of the record, since a squash merge loses the trailers. `title` is the one that we last wrote."""

    title: str
    backport: Backport
    stack: Stack | None = None


class Description(NamedTuple):
    title: str
    body: str


class BodyOptions(NamedTuple):
    settings: GitHubSettings = GitHubSettings()
    stack: Stack = Stack()
    owners: Mapping[str, Sequence[str]] = {}  # of the files that conflicted
    take_over: str = ""  # the command, for a backport that is published at a conflict


_DEFAULTS = BodyOptions()


def describe(backport: Backport, existing: Description | None = None, options: BodyOptions = _DEFAULTS) -> Description:
    """Returns the title and the body. A title that a person changed stays, and so does their text around ours."""
    title = _title(backport, options)
    old_body = existing.body if existing else ""
    ours = _OURS.search(old_body)
    if ours:
        before, after = old_body[: ours.start()], old_body[ours.end() :]
    else:
        before, after = f"{old_body}\n\n" if old_body else "", ""
    room = GITHUB_LIMIT - len(_HANDLED.sub("", before + after)) - _ROOM_FOR_HANDLED
    summary = replace(backport, picks=tuple(Pick(tuple(map(_without_diffs, pick.steps))) for pick in backport.picks))
    copy = hide("record", PullRecord(title, summary, options.stack if options.stack.labels else None))
    copy = copy if len(copy) < room * 0.9 else "The record is too large to copy here; it is in the commits' trailers."
    section = fit(lambda detail: "\n\n".join([_START, *_sections(backport, options, detail), copy, _END]), room)
    if existing:
        record = read_record(old_body)
        title = title if record and record.title == existing.title else existing.title
    return Description(title, before + section + after)


def read_record(body: str) -> PullRecord | None:
    """Reads the record from our part of the body alone, since a person may paste another PR's below it."""
    ours = _OURS.search(body)
    return reveal("record", ours[0] if ours else body, PullRecord)


def read_stack(body: str) -> Stack:
    record = read_record(body)
    return record.stack if record and record.stack else Stack()


def read_handled(body: str) -> Handled:
    return reveal("handled", body, Handled) or Handled()


def with_handled(body: str, handled: Handled) -> str:
    """Returns the body with these counts. They stand outside our part, so that `comment` can change them alone."""
    if handled == read_handled(body):
        return body
    return f"{_HANDLED.sub('', body)}\n\n{hide('handled', handled)}"


def has_changes(pick: Pick) -> bool:
    """Whether the pick made a commit, or is still to."""
    return pick.state not in ("applied", "skipped")


def own_picks(backport: Backport, stack: Stack) -> list[Pick]:
    """Returns the picks that do not belong to the parts below this one."""
    return [pick for pick in backport.picks if pick.label not in stack.labels]


def stack_sentences(stack: Stack) -> tuple[str, ...]:
    if not stack.labels:
        return ()
    # The labels come back from the PR's body, which anyone who may edit it can forge.
    labels = [label if re.fullmatch(r"#?\w+", label) else code(label) for label in stack.labels]
    return (
        f"This builds on the backport of {first_few(labels, _NAMED_IN_TITLE)}, to be merged first. "
        "The picks and the evidence cover all commits from the release to this head, not this PR's alone.",
    )


def _without_diffs(step: Step) -> Step:
    return replace(step, hunks=(), conflicts=tuple(replace(conflict, suggestion=None) for conflict in step.conflicts))


def _subject_picks(backport: Backport, stack: Stack) -> tuple[list[Pick], str]:
    """Returns the picks that the PR is about, and their labels or their number as text."""
    own = own_picks(backport, stack)
    picks = list(filter(has_changes, own)) or own
    few = len(picks) <= _NAMED_IN_TITLE
    return picks, ", ".join(pick.label for pick in picks) if few else count(len(picks), "change")


def _joined_titles(picks: Sequence[Pick]) -> str:
    return "; ".join(pick.title.removesuffix(f"({pick.label})").strip() for pick in picks)


def _title(backport: Backport, options: BodyOptions) -> str:
    """Returns a title with no mention or "fixes #1" in it: it becomes a commit message, where those would act."""
    picks, labels = _subject_picks(backport, options.stack)
    words = _joined_titles(picks)
    if template := options.settings.title:
        words = re.sub(r"#+(?=\d)|(?<=GH)-(?=\d)|(?<=:)/{2,}", " ", words.replace("@", ""), flags=re.I)
        values = {"onto": backport.onto, "from": backport.source, "prs": labels, "title": clip(words, 180)}
        return _one_line(fill(template, values))
    plain = len(picks) == 1 and words and not re.search(r"@|#\d|GH-\d|://", words, re.I)
    return _one_line(f"[{backport.onto}] Backport {labels}{f': {words}' if plain else ''}")


def _one_line(title: str) -> str:
    return clip(" ".join(printable(title).split()), 250)


def _sections(backport: Backport, options: BodyOptions, detail: DetailLevel) -> Iterator[str]:
    if unmerged := ", ".join(pick.label for pick in backport.picks if pick.unmerged):
        yield f"⚠️ **Unmerged code**: {clip(unmerged, 500)} had not been merged when picked."
    picks, labels = _subject_picks(backport, options.stack)
    values = {
        "onto": code(backport.onto),
        "from": code(backport.source),
        "prs": labels,
        "title": code(_joined_titles(picks)),
    }
    yield fill(options.settings.body, values).strip()
    yield from stack_sentences(options.stack)
    yield from conflict_section(backport, options.take_over, detail)
    yield from series_sections(backport, replace(detail, outputs=0))
    if options.owners:
        # In code spans, which notify no one.
        rows = [(code(path), ", ".join(code(f"@{name}") for name in names)) for path, names in options.owners.items()]
        yield "### Suggested reviewers"
        yield capped_table(("File that conflicted", "Code owners"), rows, detail.rows)
