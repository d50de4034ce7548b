"""Works out from git which changes a release has, and where each came from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from backport.analysis.already_applied.backport_markers import Marker
from backport.analysis.already_applied.detector import Detection
from backport.analysis.followups.divergence import Divergence, is_held
from backport.analysis.followups.mainline import MergedChange
from backport.analysis.followups.triage import is_product, sets_only_versions
from backport.git.pr_refs import pr_number
from backport.release.history import ReleaseHistory
from backport.release.model import Entry, State
from backport_evidence.model.backport import Step


class Claim(NamedTuple):
    """A record's word that a commit of the release holds a pick."""

    step: Step
    commit: str


def source_entry(change: MergedChange, pr: int | None, state: State) -> Entry:
    return Entry(pr, change.plain_title, _authors(change), state, [change.commit.id])


def landed_entries(history: ReleaseHistory, claims: Sequence[Claim], numbers: Mapping[str, int]) -> list[Entry]:
    """Returns the source branch's changes that the release has or had. `numbers` names the PRs of commits."""
    changes = history.branches.paths
    detections, by_source = _credible(history.branches), {claim.step.source: claim for claim in claims}
    entries: dict[int | str, Entry] = {}
    for change in changes:
        claimed = [by_source[commit.id] for commit in change.commits if commit.id in by_source]
        pr = change.pr or numbers.get(change.commit.id) or next((claim.step.pr for claim in claimed), None)
        if entry := _landed(history, source_entry(change, pr, "landed"), change, detections.get(change), claimed):
            key = pr or change.commit.id
            entries[key] = _joined(entries[key], entry) if key in entries else entry
    whole = {change.pr for change, found in detections.items() if found.applied and change.parts}
    for entry in entries.values():
        steps = [claim.step for claim in by_source.values() if entry.pr and claim.step.pr == entry.pr]
        if entry.state == "landed" and steps and len(steps) < steps[0].parts and entry.pr not in whole:
            entry.state = "partial"
            entry.remarks.append(f"Only {len(steps)} of its {steps[0].parts} commits were picked.")
    return list(entries.values())


def _credible(branches: Divergence) -> dict[MergedChange, Detection]:
    """Leaves out a change that only resembles a commit which is known to be the backport of another."""
    detections = branches.detect(branches.paths)
    explained = {found.commit for found in detections.values() if found.applied or found.marked}

    def is_credible(change: MergedChange, found: Detection) -> bool:
        marker = branches.release.markers.find(change.commit, change.pr).get(found.commit)
        if not any(map(is_product, branches.paths[change])):
            return found.applied or marker == Marker.COPY
        return found.applied or found.marked or (is_held(found) and bool(marker or found.commit not in explained))

    return {change: found for change, found in detections.items() if is_credible(change, found)}


def _landed(
    history: ReleaseHistory, entry: Entry, change: MergedChange, found: Detection | None, claimed: Sequence[Claim]
) -> Entry | None:
    if not (found or claimed):
        return None
    markers = (history.branches.release.markers.find(commit, change.pr) for commit in change.commits)
    copies = (commit.id for marked in markers for commit, marker in marked.items() if marker == Marker.COPY)
    commits = {*copies, *(claim.commit for claim in claimed), *([found.commit.id] if found else ())}
    entry.commits = sorted(commits, key=lambda commit: (history.positions.get(commit, 0), commit))
    if found and found.applied:
        return entry
    if all(commit in history.reverts for commit in commits):
        entry.state, entry.undone_by = "undone", history.reverts[entry.commits[-1]]
        entry.remarks.append(f"{entry.undone_by[:8]} reverts it on the release.")
    # Changelog entries and the settings of CI are rewritten all the time, so only code can be incomplete.
    elif found and (found.doubt or not claimed) and any(map(is_product, history.branches.paths[change])):
        entry.state = "partial"
        entry.remarks.append(found.explanation or f"{found.commit.id[:8]} names it, but does not have its lines.")
    return entry


def _joined(first: Entry, second: Entry) -> Entry:
    """Joins two commits of a PR that was merged by rebasing."""
    first.state = first.state if first.state == second.state else "partial"
    first.sources += second.sources
    first.commits = list(dict.fromkeys(first.commits + second.commits))
    first.authors = list(dict.fromkeys(first.authors + second.authors))
    first.remarks += second.remarks
    return first


def own_entries(history: ReleaseHistory, source: str, claims: Sequence[Claim], held: Iterable[str]) -> Iterator[Entry]:
    """Yields the release's changes that did not come from the source branch. `held` are the commits that did."""
    git, index = history.repository.git, history.branches.release
    # Every release sets its own version.
    patches = index.patches([commit for commit in index.own if len(commit.parents) == 1])
    held = {*held, *(commit for commit, patch in patches.items() if sets_only_versions(patch))}
    unmerged = set(git.text("rev-list", history.target.commit, f"^{source}").split())
    steps = {claim.commit: claim.step for claim in claims}
    for landing in history.landings:
        commits = [commit for commit in reversed(landing.parts or landing.commits) if len(commit.parents) == 1]
        own = [commit for commit in commits if commit.id not in held]
        parts = [MergedChange(commit, (), pr_number(commit), commit.subject) for commit in own]
        is_whole = own and own == commits and landing.pr and landing.commit.id not in held
        for change in [landing] if is_whole else parts:
            step = steps.get(change.commit.id)
            state: State = "release-only" if change.commit.id in unmerged else "landed"
            entry = Entry((step and step.pr) or change.pr, change.plain_title, _authors(change), state)
            entry.commits = [commit.id for commit in reversed(change.commits)]
            if step:
                entry.remarks.append(f"It was picked from {step.source[:8]}, which the source branch lacks.")
            if revert := history.reverts.get(change.commit.id):
                entry.state, entry.undone_by = "undone", revert
                entry.remarks.append(f"{revert[:8]} reverts it on the release.")
            yield entry


def _authors(change: MergedChange) -> list[str]:
    """The author of a merge commit only merged it."""
    return list(dict.fromkeys(commit.author for commit in reversed(change.parts or change.commits)))
