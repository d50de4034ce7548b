"""Writes release notes from the picks, with their authors and what they change for users."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import REVERTING
from backport.analysis.followups.title_patterns import is_fix
from backport.release.history import ReleaseHistory
from backport.release.model import Entry, Release
from backport_evidence.model.backport import Cause
from backport_evidence.model.run import SeriesStep
from backport_evidence.reports.escaping import code, prose
from backport_evidence.text import count, first_few
from backport_evidence.verdicts.compatibility import Severity, accepting_pattern
from backport_validators.checks.compatibility.causes import Causes
from backport_validators.checks.compatibility.check import CompatibilityCheck
from backport_validators.config.loader import load_config
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change

_CAUTIONS = {
    "reverted": "The source branch has reverted",
    "partial": "The release may have only a part of",
    "unverified": "There is no passing evidence for",
}


class Notes(NamedTuple):
    markdown: str
    warnings: list[str]  # for whoever publishes them


def release_notes(history: ReleaseHistory, release: Release, start: int, since: str | None) -> Notes:
    """Describes the landings from `start` on. `since` names the commit before them."""
    entries = _shipped(history, release.entries, start)
    warnings = [
        f"{words} {first_few(labels, 10)}."
        for state, words in _CAUTIONS.items()
        if (labels := [entry.label for entry in entries if entry.state == state])
    ]
    origin = code(since) if since else f"it was cut from {code(release.source.name)}"
    authors = sorted({author for entry in entries for author in entry.authors}, key=str.casefold)
    sections = {
        "Compatibility": list(_compatibility(history, release, entries, start, warnings)),
        "Fixes": [_line(entry) for entry in entries if is_fix(entry.title)],
        "Other changes": [_line(entry) for entry in entries if not is_fix(entry.title)],
        "Contributors": [", ".join(map(prose, authors))] if authors else [],
    }
    parts = [f"## {prose(release.target.name)}", f"{count(len(entries), 'change')} since {origin}."]
    parts += (f"### {heading}\n\n" + "\n".join(lines) for heading, lines in sections.items() if lines)
    return Notes("\n\n".join(parts), warnings)


def _shipped(history: ReleaseHistory, entries: Sequence[Entry], start: int) -> list[Entry]:
    """Returns what has landed from `start` on, in that order. A change and its revert cancel out."""

    def position(entry: Entry) -> int:
        return min((history.positions.get(commit, 0) for commit in entry.commits), default=-1)

    recent = sorted((entry for entry in entries if position(entry) >= start), key=position)
    undoing = {entry.undone_by for entry in recent}
    in_force = (entry for entry in recent if entry.state != "undone")
    return [entry for entry in in_force if not (entry.commits[-1] in undoing and REVERTING.search(entry.title))]


def _line(entry: Entry) -> str:
    return f"- {_words(entry.title)} ({entry.label}) by {', '.join(map(prose, entry.authors))}"


def _words(text: str) -> str:
    """Escapes a title or a finding, but keeps its code spans."""
    pieces = re.split(r"(?<!\S)`([^`]+)`(?!\S*`)", text)
    escaped = [code(piece) if index % 2 else _spaced(piece) for index, piece in enumerate(pieces)]
    return "".join(escaped).strip()


def _spaced(text: str) -> str:
    words = prose(text)
    return " " * text.startswith(" ") + words + " " * (text.endswith(" ") and bool(words))


def _compatibility(
    history: ReleaseHistory, release: Release, entries: Sequence[Entry], start: int, warnings: list[str]
) -> Iterator[str]:
    """Compares the two ends afresh, so it needs no run, and covers what was picked with other tools."""
    git = history.repository.git
    change = Change(git, history.base_of(start), release.target.commit, release.source.commit)
    config = load_config(None, git, change).config
    check = next((each for each in config.checks.values() if isinstance(each, CompatibilityCheck)), None)
    if check is None:
        warnings.append("The compatibility check is switched off, so the notes have no such warnings.")
        return
    causes = Causes(change, [SeriesStep(Cause(landing.commit.id)) for landing in history.landings[start:]])
    names: dict[str, list[str]] = {}  # by what is said of them, since one edit may change many alike
    for search in check.promise_searches(change, Layout(change.base, config.settings.source)):
        for found in search(change):
            if found.severity is Severity.UNCHECKED:
                warnings.append(f"{found.id}: {found.detail}")
            elif found.severity in (Severity.CHANGED, Severity.BROKEN):
                positions = {history.positions[cause.commit] for cause in causes.of(found, search)}
                labels = _labels(history, entries, positions, found.paths)
                accepted = accepting_pattern(found.id, check.accept)
                reason = f" {_words(check.accept[accepted])}" if accepted else ""
                sentence = f"{_words(found.detail)}{reason}" + (f" ({labels})" if labels else "")
                names.setdefault(sentence, []).append(code(found.id))
    yield from (f"- {', '.join(ids)}: {sentence}" for sentence, ids in names.items())


def _labels(history: ReleaseHistory, entries: Sequence[Entry], positions: set[int], paths: Sequence[str]) -> str:
    """Names the PRs in these landings. Of several that landed together, it names those that change `paths`."""
    landed = [entry for entry in entries if positions.intersection(map(history.positions.get, entry.commits))]
    sources = {change.commit.id for change, own in history.branches.paths.items() if not set(own).isdisjoint(paths)}
    return ", ".join(entry.label for entry in [entry for entry in landed if sources & {*entry.sources}] or landed)
