"""Picks onto several releases with one command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.operations import PickResult, begin, resume
from backport.picking.request import PickOptions, PreparedSeries, new_series
from backport.picking.worktree.branch import clear_unused_branch, require_free, require_ready
from backport.picking.worktree.linked import checkouts, folder_for
from backport.record.reader import read_backport
from backport.record.state import load_state
from backport_evidence.errors import BackportError, RefusedError


def start_each(
    repository: Repository, refs_by_target: Mapping[str, Sequence[str]], options: PickOptions, parent: Path | None
) -> list[PickResult]:
    """Each in a worktree, which stays only while it has picks left. Every refusal comes before the first pick.

    Run again, it goes on with the targets that it had not finished.
    """
    clear_unused_branch(repository)
    require_ready(repository, clean=False)
    branches = Branches(repository, options.remote)
    each = (new_series(repository, branches, refs, onto, options, None) for onto, refs in refs_by_target.items())
    wanted = {prepared.target.name: prepared for prepared in each}
    begun = {onto: outcome for onto, prepared in wanted.items() if (outcome := _begun(repository, prepared))}
    folders: dict[str, Path] = {}
    for onto, prepared in wanted.items():
        if onto not in begun:
            require_free(repository, branches, prepared.state.branch)
            folders[onto] = folder_for(repository, prepared.state.branch, parent)
    if len(set(folders.values())) < len(folders):
        raise RefusedError("Two targets would get one branch.", hint="Put {onto} into `branch` in [github].")
    outcomes: list[PickResult] = []
    for onto, prepared in wanted.items():
        prepared.batch.home = str(repository.root)
        folder = folders.get(onto) or begun[onto].folder
        try:
            outcomes.append(
                _taken_up(repository, begun[onto]) if onto in begun else begin(repository, prepared, folder)
            )
        except BackportError as error:
            done = "".join(f" {outcome.backport.branch} was made." for outcome in outcomes)
            error.hint += f" This is about {onto}, in {folder}.{done} Run the command again for the later targets."
            raise
    return outcomes


def _begun(repository: Repository, prepared: PreparedSeries) -> PickResult | None:
    """What the same command has made of this target before, if the release has not moved since."""
    state = load_state(repository, prepared.state.branch)
    head = repository.git.commit_id(f"refs/heads/{prepared.state.branch}") if state else None
    if not (state and head and state.series == prepared.state.series):
        return None
    backport = read_backport(repository, state, state.series.base, head)
    if {step.source for pick in backport.picks for step in pick.steps} != {
        step.source for step in prepared.batch.asked
    }:
        return None
    for folder, branch in checkouts(repository).items():
        if branch == state.branch and folder.is_dir():
            return PickResult(backport, folder)
    return None if state.batch else PickResult(backport, repository.root, home=repository.root)


def _taken_up(repository: Repository, earlier: PickResult) -> PickResult:
    state = load_state(repository, earlier.backport.branch)
    if state and state.batch and state.batch.home and not state.batch.waits:
        return resume(repository.at(earlier.folder), "", False, PickOptions())
    return earlier
