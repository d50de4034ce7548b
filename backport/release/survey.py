"""Joins what git and the forge know of a release into one row for each PR."""

from collections.abc import Iterator, Sequence

from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.title_patterns import is_bump
from backport.forge.model import Pull
from backport.git.background import map_in_threads
from backport.git.branches import Tip
from backport.publishing.other_backports import sources_of
from backport.release.evidence import WORST_FIRST, landings_of, verdict_of
from backport.release.forge_prs import ForgePrs, record_of
from backport.release.history import ReleaseHistory, picks_in
from backport.release.landed import Claim, landed_entries, own_entries, source_entry
from backport.release.model import STATES, Entry, Release
from backport_evidence.model.backport import Step

_SETTLED = ("landed", "unverified", "release-only", "undone")


def survey(history: ReleaseHistory, source: Tip, prs: ForgePrs | None, start: int = 0) -> Release:
    """Without `prs`, it tells what git alone knows. What was settled before the landing at `start` is left out."""
    known = prs or ForgePrs()
    claims = list(_claims(history, known))
    entries = landed_entries(history, claims, {pull.commit: pull.number for pull in known.asked if pull.commit})
    entries += own_entries(history, source.commit, claims, [commit for entry in entries for commit in entry.commits])
    _add_evidence(history, entries, known)
    rows = _Rows(history, entries)
    rows.add_asked(known)
    rows.add_open(known)
    _mark_reverts(history, entries)

    def position(entry: Entry) -> int:
        return max((history.positions.get(commit, 0) for commit in entry.commits), default=-1)

    shown = [entry for entry in entries if not start or entry.state not in _SETTLED or position(entry) >= start]
    shown.sort(key=lambda entry: (list(STATES).index(entry.state), position(entry)))
    base = history.base_of(start)
    return Release(source, history.target, base, shown, list(known.gaps), prs is not None, history.branches.complete)


def _claims(history: ReleaseHistory, prs: ForgePrs) -> Iterator[Claim]:
    """Yields the picks that the records tell of. A squash loses the trailers, so the PR's copy stands in for them."""
    for pull, _ in prs.backports:
        if pull.merge_commit and pull.merge_commit in history.positions:
            yield from (Claim(step, pull.merge_commit) for step in _steps_of(pull) if step.outcome == "picked")
    for commit in reversed(history.branches.release.own):
        yield from (Claim(step, commit.id) for step in picks_in(commit))


def _steps_of(pull: Pull) -> list[Step]:
    record = record_of(pull)
    below = record.stack.labels if record and record.stack else ()
    picks = record.backport.picks if record else ()
    return [step for pick in picks if pick.label not in below for step in pick.steps]


def _add_evidence(history: ReleaseHistory, entries: Sequence[Entry], prs: ForgePrs) -> None:
    landings = landings_of(history, prs.backports, "none" if prs.has_statuses else "unknown")
    for entry in entries:
        commits = [commit for commit in entry.commits if commit not in history.reverts] or entry.commits
        if own := [landings[history.positions[commit]] for commit in commits if commit in history.positions]:
            entry.evidence, entry.backport = min(own, key=lambda landing: WORST_FIRST.index(landing.evidence))
        if entry.state == "landed" and entry.evidence in ("failed", "none", "pending"):
            entry.state = "unverified"


class _Rows:
    """Adds what has not landed to `entries`. A PR has one row, wherever it is heard of."""

    def __init__(self, history: ReleaseHistory, entries: list[Entry]) -> None:
        self._history, self._entries = history, entries
        self._rows = {key: entry for entry in entries for key in (entry.pr, *entry.sources) if key}
        self._changes: dict[int | str, MergedChange] = {}
        for change in history.branches.paths:
            self._changes |= {key: change for key in (change.pr, *(commit.id for commit in change.commits)) if key}

    def add_asked(self, prs: ForgePrs) -> None:
        git, tip = self._history.repository.git, self._history.target.commit
        for listed in prs.asked:
            entry = self._row(listed.number, listed.commit, listed.title, listed.author)
            if entry.state == "asked" and not entry.sources and git.is_ancestor(listed.commit or "", tip):
                entry.state = "landed"
                entry.remarks.append("The release was cut after it.")
        for pull in prs.waiting:
            self._row(pull.number, None, pull.title, pull.author).remarks.append("It is not merged yet.")

    def add_open(self, prs: ForgePrs) -> None:
        opened = sorted((item for item in prs.backports if item.pull.open), key=lambda item: item.pull.number)
        for (pull, _), status in zip(opened, map_in_threads(lambda item: item.read_status(), opened), strict=True):
            for entry in self._carried_by(pull):
                if entry.state in ("asked", "undone"):
                    entry.state, entry.backport, entry.commits = "open", pull.number, []
                    entry.evidence = verdict_of(status, self._history.target.commit)
                elif entry.backport != pull.number:
                    entry.remarks.append(f"#{pull.number} is another open backport of it.")

    def _carried_by(self, pull: Pull) -> list[Entry]:
        if steps := [step for step in _steps_of(pull) if step.outcome == "picked" or step.waits]:
            by_label = {step.label: step for step in reversed(steps)}
            return [self._row(step.pr, step.source, step.title, None) for step in reversed(by_label.values())]
        # A number in a title may be an issue's, so only the source branch's PRs count.
        numbers = [number for number in sorted(sources_of(pull)) if number in self._changes or number in self._rows]
        return [self._row(number, None, pull.title, pull.author) for number in numbers or [pull.number]]

    def _row(self, pr: int | None, commit: str | None, title: str, author: str | None) -> Entry:
        keys = [key for key in (pr, commit) if key]
        if entry := next((self._rows[key] for key in keys if key in self._rows), None):
            return entry
        if change := next((self._changes[key] for key in keys if key in self._changes), None):
            entry = source_entry(change, pr, "asked")
        else:
            title, sources = title.removesuffix(f" (#{pr})"), [] if pr else [commit or ""]
            entry = Entry(pr, title, [author] if author else [], "asked", sources)
        self._entries.append(entry)
        self._rows |= dict.fromkeys(keys, entry)
        return entry


def _mark_reverts(history: ReleaseHistory, entries: Sequence[Entry]) -> None:
    """Marks what the source branch has reverted. If the release has the revert too, the change is undone."""
    search = history.branches.search
    indexes = {change.commit.id: index for index, change in enumerate(search.history) if not is_bump(change.title)}
    rows = {source: entry for entry in entries for source in entry.sources if source in indexes}
    search.patches([search.history[indexes[source]] for source in rows])  # One git call reads them all.
    originals = [search.change_at(indexes[source]) for source in rows]
    for entry, followups in zip(rows.values(), search.find(originals), strict=True):
        for revert in (followup for followup in followups if followup.kind == "reverted"):
            landed, label = rows.get(revert.change.commit.id), revert.change.cause.label
            if landed and landed.commits and landed.state != "undone":
                if revert.verb == "reverts it" and entry.commits and entry.state != "undone":
                    entry.state, entry.undone_by = "undone", landed.commits[-1]
                    entry.remarks = [f"{label} reverts it, and has landed too."]
            elif entry.state != "undone":
                fate = "The release has it." if entry.commits else "It has not landed."
                entry.state = "reverted"
                entry.remarks.append(f"{label} {revert.verb}. {fate}")
