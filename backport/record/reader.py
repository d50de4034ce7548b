"""Rebuilds a Backport from its branch. The commits are the truth, so plain git cannot make the record lie."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.git import trailers
from backport.git.branches import Branches
from backport.git.conflicts import with_attribution, with_kept_sides
from backport.git.diff import PatchCache, first_parent_spans
from backport.git.diff_summary import compare, edits_of, edits_of_commits, net_lines, patches_of_commits
from backport.git.history import commits_on_top
from backport.git.repository import Commit, Repository
from backport.record.hunk_matching import match_hunks
from backport.record.placeholder import is_placeholder
from backport.record.state import SeriesState, load_state
from backport.record.warnings import (
    is_in_force,
    with_markers_flagged,
    with_merges_flagged,
    without_mended,
    without_settled,
)
from backport_evidence.errors import RefusedError
from backport_evidence.model.backport import Backport, Pick, ReleaseOnlyCommit, Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git_trees import Tree

# How many release-only commits may lie on top of the last pick in a clone that has no state.
_SEARCH_DEPTH = 200
_REVERTS = re.compile(r"This reverts commit ([0-9a-f]{7,64})")


class CurrentBackport(NamedTuple):
    backport: Backport
    state: SeriesState
    branches: Branches

    def release_tip(self) -> str:
        """Returns the commit that the release branch is at now, which may be past the backport's base."""
        release = self.branches.find_release(self.backport.onto)
        return release.commit if release else self.backport.base


def find_current(repository: Repository, remote: str | None = None) -> CurrentBackport | None:
    branch = repository.branch()
    head = repository.git.commit_id("HEAD")
    if head is None:
        return None
    stored = load_state(repository, branch) if branch else None
    series = stored.series if stored else _newest_series(repository)
    if series is None or branch in (series.onto, series.source):
        return None
    state = stored or SeriesState(branch or "HEAD", series)
    branches = Branches(repository, remote)
    if remote is None and state.remote in branches.remotes:
        branches.remote = state.remote
    base = _find_base(repository, branches, replace(series, onto=state.onto), head, known=stored is not None)
    backport = read_backport(repository, state, base, head)
    # Trailers that the release holds too belong to a backport that was merged.
    return CurrentBackport(backport, state, branches) if stored or backport.picks else None


def require_current(repository: Repository, remote: str | None = None, *, hint: str = "") -> CurrentBackport:
    current = find_current(repository, remote)
    if current is None:
        hint = hint or "Switch to one, or start one with `backport cherry-pick REF... --onto BRANCH`."
        raise RefusedError(f"{repository.branch() or 'HEAD'} is not a backport branch.", hint=hint)
    return current


def read_backport(repository: Repository, state: SeriesState, base: str, head: str) -> Backport:
    commits = commits_on_top(repository, base, head)
    steps: list[Step] = []
    for commit in commits:
        record = _parse_record(commit)
        ours = record.steps if record and record.series.onto == state.series.onto else []
        steps += [replace(step, commit=step.commit or commit.id) if step.outcome == "picked" else step for step in ours]
    on_branch = {None, *(commit.id for commit in commits)}
    steps = [step for step in (*steps, *state.unnoted) if step.commit in on_branch]
    picked = {step.commit for step in steps}
    others = (commit for commit in commits if commit.id not in picked and not is_placeholder(repository, commit))
    release_only = tuple(ReleaseOnlyCommit(own.id, own.author, own.subject) for own in others)
    undone = find_reverts(repository, commits, picked)
    for position, step in enumerate(steps):
        if step.commit in undone:
            warning = PickWarning(WarningKind.UNDONE, f"Commit {undone[step.commit][:8]} on this branch reverts it.")
            steps[position] = replace(step, warnings=(*step.warnings, warning))
    steps = with_markers_flagged(repository, _one_per_source(steps), base, head)
    picks = picks_of(repository, _with_queue(steps, state.batch.queue if state.batch else []), head)
    series, waits = state.series, any(step.waits for step in steps)
    backport = Backport(state.branch, state.onto, series.source, base, head, picks, release_only, waits)
    has_unmerged = any(pick.unmerged for pick in picks)
    return with_merges_flagged(repository, backport, state.remote) if has_unmerged else backport


def all_steps(backport: Backport) -> list[Step]:
    return [step for pick in backport.picks for step in pick.steps]


def picks_of(repository: Repository, steps: Sequence[Step], head: str) -> tuple[Pick, ...]:
    """Groups the steps by PR, with their differences and warnings brought up to date."""
    compared = _with_differences(repository, _one_per_source(steps))
    groups: dict[int | str, list[Step]] = {}
    for step in without_settled([without_mended(repository, step, head) for step in compared]):
        groups.setdefault(step.pr or step.source, []).append(step)
    return tuple(Pick(tuple(group)) for group in groups.values())


def _newest_series(repository: Repository) -> trailers.Series | None:
    for commit in repository.log("--first-parent", f"--max-count={_SEARCH_DEPTH}", "HEAD"):
        if record := _parse_record(commit):
            return record.series
    return None


def _parse_record(commit: Commit) -> trailers.TrailerRecord | None:
    try:
        return trailers.parse(commit.message)
    except ValueError as error:
        hint = "Restore or remove that line with `git commit --amend` or `git rebase -i`."
        raise RefusedError(f"A Backport- trailer of commit {commit.id[:8]} is damaged: {error}.", hint=hint) from error


def _find_base(repository: Repository, branches: Branches, series: trailers.Series, head: str, *, known: bool) -> str:
    """Returns the commit at which the branch leaves the release, which a rebase or a merge moves."""
    git = repository.git
    release = branches.find_release(series.onto)
    fork = git.attempt("merge-base", release.commit, head).text if release else ""
    if fork == series.base:
        return fork
    # This clone's copy of the release may be missing or behind, or may have taken the branch in.
    behind = not fork or git.is_ancestor(fork, series.base)
    if (behind or (known and fork == head)) and git.is_ancestor(series.base, head):
        return series.base
    if not fork:
        hint = f"Fetch {series.onto}. In a shallow clone, run `git fetch --unshallow`."
        raise RefusedError(f"This clone lacks the history between {series.onto} and this branch.", hint=hint)
    return fork


def _with_queue(steps: Sequence[Step], queue: Sequence[Step]) -> list[Step]:
    """Adds the queued steps. One that was committed with plain git is pending until --continue has checked it."""
    queued = {step.source for step in queue}
    made = {step.source for step in steps if is_in_force(step)}
    waiting = (replace(step, outcome="pending") if step.source in made else step for step in queue)
    return [*(step for step in steps if step.source not in queued), *waiting]


def _one_per_source(steps: Iterable[Step]) -> list[Step]:
    """Keeps the latest step of each source commit, unless an earlier one is on the branch and in force."""
    latest: dict[str, Step] = {}
    for step in steps:
        if step.source not in latest or not is_in_force(latest[step.source]):
            latest.pop(step.source, None)
            latest[step.source] = step
    return list(latest.values())


def _with_differences(repository: Repository, steps: Sequence[Step]) -> list[Step]:
    """Compares each commit, which may be amended, with its source. Without that, the trailers' summary stands."""
    commits = [commit for step in steps if step.commit for commit in (step.source, step.commit)]
    spans = first_parent_spans(filter(None, map(repository.seen.get, commits)))
    cache = repository.cache(PatchCache)
    patches = {span[1]: cache[span] for span in spans if span in cache}
    patches |= patches_of_commits(repository.git, (commit for commit in commits if commit not in patches))
    edits = {commit: edits_of(patch) for commit, patch in patches.items()}
    shallow = repository.shallow_commits()

    def compared(step: Step, commit: str) -> Step:
        step = replace(step, conflicts=tuple(with_attribution(file, edits[commit]) for file in step.conflicts))
        if step.verified and step.verified.tree != repository.commit(commit).tree:  # It was amended or rebased.
            step = replace(step, verified=None)
        if step.source not in edits or step.source in shallow:
            return step
        differences = compare(edits[step.source], edits[commit])
        hunks = match_hunks(patches[step.source], patches[commit])
        trees = (Tree(repository.git, revision) for revision in (f"{commit}^", step.source, commit))
        conflicts = tuple(with_kept_sides(step.conflicts, *trees))
        return replace(step, conflicts=conflicts, differences=differences, hunks=hunks)

    return [compared(step, step.commit) if step.commit else step for step in steps]


def find_reverts(repository: Repository, commits: Sequence[Commit], picks: Collection[str | None]) -> dict[str, str]:
    """Maps each reverted commit to its revert. `commits` are oldest first."""
    undone: dict[str, str] = {}
    for position, commit in reversed(list(enumerate(commits))):
        if commit.id in undone:  # A revert that is itself reverted does nothing.
            continue
        for name in _REVERTS.findall(commit.message):
            earlier = commits[:position][::-1]
            target = next((other for other in earlier if other.id.startswith(name)), None)
            if target is None and commit.id not in picks:
                target = _rewritten_target(repository, commit, earlier)
            if target:
                undone[target.id] = commit.id
    return undone


def _rewritten_target(repository: Repository, revert: Commit, earlier: Sequence[Commit]) -> Commit | None:
    """Finds what a revert undoes by its lines or its subject, since a rebase has changed the id that it names."""
    edits = edits_of_commits(repository.git, (commit.id for commit in (revert, *earlier)))
    opposite = {line: -number for line, number in net_lines([edits[revert.id]]).items()}
    by_lines = (commit for commit in earlier if opposite and net_lines([edits[commit.id]]) == opposite)
    subjects = (revert.subject, revert.subject.replace('Reapply "', 'Revert "Revert "', 1) + '"')
    by_subject = (commit for commit in earlier if f'Revert "{commit.subject}"' in subjects)
    return next(by_lines, None) or next(by_subject, None)
