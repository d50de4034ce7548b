"""Picks onto several releases with one command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.operations import PickResult, begin, resume
from backport.picking.request import PickOptions, PreparedSeries, prepare_series
from backport.picking.worktree.checkout import clear_unused_branch, require_free, require_ready
from backport.record.reader import all_steps, read_backport
from backport.record.state import load_state
from backport_evidence.errors import BackportError, RefusedError


def start_targets(
    repository: Repository, refs_by_target: Mapping[str, Sequence[str]], options: PickOptions, parent: Path | None
) -> list[PickResult]:
    """Picks onto each target in a worktree of its own, which stays only while it has picks left.

    Every refusal comes before the first pick. Run again, it goes on with the targets that it had not finished.
    """
    clear_unused_branch(repository)
    came_from = require_ready(repository, clean=False)
    branches = Branches(repository, options.remote)
    series = (prepare_series(repository, branches, refs, onto, options, None) for onto, refs in refs_by_target.items())
    wanted = {prepared.target.name: prepared for prepared in series}
    begun = {onto: _earlier_result(repository, prepared) for onto, prepared in wanted.items()}
    folders = {}
    for onto, prepared in wanted.items():
        if begun[onto] is None:
            require_free(repository, branches, prepared.state.branch)
            folders[onto] = _new_folder(repository, prepared.state.branch, parent)
    if len(set(folders.values())) < len(folders):
        raise RefusedError("Two targets would get one branch.", hint="Put {onto} into `branch` in [github].")
    results: list[PickResult] = []
    for onto, prepared in wanted.items():
        prepared.batch.home = str(repository.root)
        earlier = begun[onto]
        folder = earlier.folder if earlier else folders[onto]
        try:
            results.append(_take_up(repository, earlier) if earlier else begin(repository, prepared, folder, came_from))
        except BackportError as error:
            done = "".join(f" {result.backport.branch} was made." for result in results)
            error.hint += f" This is about {onto}, in {folder}.{done} Run the command again for the later targets."
            raise
    return results


def _earlier_result(repository: Repository, prepared: PreparedSeries) -> PickResult | None:
    """Returns what the same command has made of this target before, if the release has not moved since."""
    state = load_state(repository, prepared.state.branch)
    head = repository.git.commit_id(f"refs/heads/{prepared.state.branch}") if state else None
    if not (state and head and state.series == prepared.state.series):
        return None
    backport = read_backport(repository, state, state.series.base, head)
    if {step.source for step in all_steps(backport)} != {step.source for step in prepared.batch.asked}:
        return None
    for folder, branch in repository.checkouts().items():
        if branch == state.branch and folder.is_dir():
            return PickResult(backport, folder)
    return None if state.batch else PickResult(backport, repository.root, home=repository.root)


def _take_up(repository: Repository, earlier: PickResult) -> PickResult:
    """Continues a target that was cut short. One that is finished, or waits for a person, stays as it is."""
    state = load_state(repository, earlier.backport.branch)
    if state and state.batch and state.batch.home and not state.batch.waits:
        return resume(repository.at(earlier.folder), note="", accept=False, options=PickOptions())
    return earlier


def _new_folder(repository: Repository, branch: str, parent: Path | None) -> Path:
    folder = (parent or repository.data / "worktrees") / branch.replace("/", "-")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        hint = "Remove it with `git worktree remove`, or use --worktree DIR."
        raise RefusedError(f"{folder} exists already.", hint=hint)
    return folder
