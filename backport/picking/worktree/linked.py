"""The worktrees in which several targets are picked side by side."""

from pathlib import Path

from backport.git.repository import Repository
from backport_evidence.errors import RefusedError
from backport_validators.system.git import Git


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
