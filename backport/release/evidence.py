"""Finds the evidence that each commit of a release landed with: its PR's status, or a run in this clone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backport.forge.model import CommitStatus, Pull, ReleasePull
from backport.git.background import map_in_threads
from backport.release.forge_prs import record_of
from backport.release.history import ReleaseHistory, picks_in
from backport.release.model import Verdict
from backport_evidence.errors import ExitCode
from backport_evidence.model.evidence import Evidence
from backport_evidence.storage.store import Store
from backport_evidence.verdicts.readiness import readiness

WORST_FIRST: tuple[Verdict, ...] = ("failed", "none", "pending", "unknown", "stale", "passed")
_OF_RUN: dict[ExitCode, Verdict] = {ExitCode.OK: "passed", ExitCode.FAILED: "failed"}


class Landing(NamedTuple):
    evidence: Verdict
    backport: int | None = None


def verdict_of(status: CommitStatus | None, base: str) -> Verdict:
    """Returns what a PR's status says of it on top of `base`."""
    if status is None:
        return "none"
    if status.state == "success":
        return "passed" if status.base == base[:12] else "stale"
    return "pending" if status.state == "pending" else "failed"


def landings_of(history: ReleaseHistory, backports: Sequence[ReleasePull], default: Verdict) -> list[Landing]:
    """Returns one for each of the history's landings."""
    found = [Landing(default) for _ in history.landings]
    by_commit = {item.pull.merge_commit: item for item in backports}
    merged = {position: by_commit[commit] for commit, position in history.positions.items() if commit in by_commit}
    statuses = map_in_threads(lambda item: item.read_status(), merged.values())
    for (last, item), status in zip(merged.items(), statuses, strict=True):
        first = last
        while first > 0 and first - 1 not in merged and _was_rebased_with(history, first - 1, item.pull):
            first -= 1
        landing = Landing(verdict_of(status, history.base_of(first)), item.pull.number)
        found[first : last + 1] = [landing] * (last + 1 - first)
    for positions, verdict in _local_runs(history):
        for position in positions:
            known = found[position].evidence
            if known in ("none", "unknown") or (verdict == "passed" and known != "failed"):
                found[position] = found[position]._replace(evidence=verdict)
    return found


def _was_rebased_with(history: ReleaseHistory, position: int, pull: Pull) -> bool:
    """A forge names only the last commit of a PR that was merged by rebasing. Its record tells the others."""
    commit, record = history.landings[position].commit, record_of(pull)
    if record is None or len(commit.parents) > 1:
        return False
    sources = {step.source for pick in record.backport.picks for step in pick.steps if step.outcome == "picked"}
    is_own = any(own.subject == commit.subject for own in record.backport.release_only)
    return is_own or any(step.source in sources for step in picks_in(commit))


def _local_runs(history: ReleaseHistory) -> Iterator[tuple[range, Verdict]]:
    """Yields the runs from a commit of the release to the very files of a later one, newest first."""
    store, git = Store(history.repository.data), history.repository.git
    firsts = {history.base_of(position): position for position in range(len(history.landings))}
    for subject in {(each.base, each.head): each for each in store.subjects() if each.base in firsts}.values():
        tree, first = git.attempt("rev-parse", f"{subject.head}^{{tree}}").text, firsts[subject.base]
        ends = (end for end, landing in enumerate(history.landings, 1) if end > first and landing.commit.tree == tree)
        if (end := next(ends, None)) and (run := store.latest_on(subject)) and not run.trial:
            yield range(first, end), _OF_RUN.get(readiness(Evidence(None, run)).exit_code, "pending")
