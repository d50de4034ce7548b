"""The worktrees in which several targets are picked side by side."""

from pathlib import Path

from backport.picking.forecast import merge, span_of
from backport.repository import Repository
from backport.state import load_state, save_state
from backport_evidence.errors import RefusedError
from backport_validators.git import Git


def checkouts(repository: Repository) -> dict[Path, str]:
    """Each worktree that is on a branch, with that branch."""
    listing = repository.git.fields("worktree", "list", "--porcelain", "-z")
    return {
        Path(folder.removeprefix("worktree ")): branch.removeprefix("branch refs/heads/")
        for folder, branch in zip(listing, listing[2:], strict=False)
        if folder.startswith("worktree ") and branch.startswith("branch refs/heads/")
    }


def folder_for(repository: Repository, branch: str, parent: Path | None) -> Path:
    folder = (parent or repository.data / "worktrees") / branch.replace("/", "-")
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise RefusedError(
            f"{folder} exists already.", hint="Remove it with `git worktree remove`, or use --worktree DIR."
        )
    return folder


def remove_if_unused(repository: Repository) -> bool:
    """git would delete ignored files without a word."""
    if repository.git.text("status", "--porcelain", "--ignored", "--untracked-files=normal"):
        return False
    return Git(repository.common_dir).attempt("worktree", "remove", "--", str(repository.root)).code == 0


def offer_elsewhere(repository: Repository, source: str) -> list[Path]:
    """Suggests the resolution just made for `source` in the worktrees that wait at it too. Returns those."""
    offered = []
    for path, branch in checkouts(repository).items():
        state = load_state(repository, branch) if path != repository.root else None
        batch = state and state.batch
        if not (state and batch and batch.as_left and batch.queue and path.is_dir()):
            continue
        step = batch.queue[0]
        if step.source == source and step.outcome == "conflict" and not any(each.resolution for each in step.conflicts):
            from backport.picking.advice import with_suggestions

            there = Repository(path)
            merged = merge(there, span_of(there, step.applies), batch.head, drivers=True)._replace(tree=batch.as_left)
            step = with_suggestions(there, batch, step, merged)[0]
            if any(each.suggestion and each.suggestion.rule == "earlier" for each in step.conflicts):
                batch.queue[0] = step
                save_state(repository, state)
                offered.append(path)
    return offered
