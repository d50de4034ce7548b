"""Checks that a checkout is ready for a pick, and puts it on the backport's branch."""

from pathlib import Path

from msgspec import Struct

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.picking.worktree.crash_recovery import remove_half_made_worktree, undo_writing
from backport.record.reader import require_current
from backport.record.state import BatchPhase, SeriesState, forget_state, load_state, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.storage import codec
from backport_evidence.text import first_few
from backport_validators.system.git import Git


class _UnusedBranch(Struct):
    """A branch that is being entered or left. It holds no pick, so it is deleted if that is cut short."""

    branch: str
    base: str
    worktree: str | None = None


def enter_new_branch(repository: Repository, state: SeriesState, worktree: Path | None) -> Repository:
    """Makes the branch and checks it out, here or in a new worktree. Returns the checkout that is on it."""
    git, branch, base = repository.git, state.branch, state.series.base
    codec.save(_marker_file(repository), _UnusedBranch(branch, base, str(worktree) if worktree else None))
    save_state(repository, state)
    # `checkout -b` would change the files first, and only then find that the branch cannot be made.
    result = git.attempt("branch", "--no-track", "--create-reflog", branch, base)
    if result.code == 0:
        if worktree:
            result = git.attempt("worktree", "add", "--", str(worktree), branch)
        else:
            result = git.attempt("checkout", "--quiet", "--no-overwrite-ignore", branch, "--")
        # A post-checkout hook that fails does so after the switch.
        if result.code == 0 or _checkout_of(repository, branch):
            _marker_file(repository).unlink()
            return repository.at(worktree) if worktree else repository
    clear_unused_branch(repository)
    raise RefusedError(f"git cannot start {branch}:\n{result.reason}", hint="Mend that, or use --branch or --worktree.")


def leave_branch(repository: Repository, branch: str, base: str, back_to: str) -> str:
    """Deletes the branch, which is at `base`. Returns what is checked out instead."""
    codec.save(_marker_file(repository), _UnusedBranch(branch, base))
    if repository.git.attempt("checkout", "--quiet", "--no-overwrite-ignore", back_to, "--").code:
        back_to = base
        repository.git.run("checkout", "--quiet", "--detach")
    _delete_branch(repository, branch, base)
    _marker_file(repository).unlink()
    return back_to


def clear_unused_branch(repository: Repository) -> None:
    """Deletes the branch that a start or an --abort left behind when it was cut short during the switch."""
    unused = codec.load(_marker_file(repository), _UnusedBranch)
    if unused is None:
        return
    if unused.worktree:
        remove_half_made_worktree(repository, Path(unused.worktree))
    state = load_state(repository, unused.branch)
    tip = repository.git.commit_id(f"refs/heads/{unused.branch}")
    if state and state.batch and tip in (None, unused.base) and not _checkout_of(repository, unused.branch):
        if tip and not (unused.worktree or state.batch.phase is BatchPhase.ABORTING or repository.operation()):
            undo_writing(repository, unused.base, since=_marker_file(repository).stat().st_mtime)
        _delete_branch(repository, unused.branch, tip)
    _marker_file(repository).unlink()


def move_branch(repository: Repository, branch: str, commit: str) -> None:
    result = repository.git.attempt("checkout", "--quiet", "--no-overwrite-ignore", "--no-track", "-B", branch, commit)
    if result.code and repository.head() != commit:
        raise RefusedError(f"git cannot move {branch}:\n{result.reason}", hint="Mend that, then try again.")


def remove_worktree_if_unused(repository: Repository) -> bool:
    """Removes this worktree unless it holds files of its own, even ignored ones, and returns whether it did."""
    if repository.git.text("status", "--porcelain", "--ignored", "--untracked-files=normal"):
        return False
    return Git(repository.common_dir).attempt("worktree", "remove", "--", str(repository.root)).code == 0


def require_free(repository: Repository, branches: Branches, branch: str) -> None:
    """Refuses a branch name that is in use, here or on a remote."""
    if where := branches.location_of(branch):
        folder, state = _checkout_of(repository, branch), load_state(repository, branch)
        way = f"in {folder}" if folder else f"there with `git switch {branch}`"
        if folder == repository.root:
            way = "here, where `backport status` shows it"
        if state and state.batch:
            way += ", where `backport cherry-pick --continue` takes up its series"
        hint = f"Go on {way}, or choose another name with --branch."
        raise RefusedError(f"The branch {branch} exists already, {where}.", hint=hint)


def require_ready(repository: Repository, *, clean: bool) -> str | None:
    """Refuses if git cannot commit or, with `clean`, if the checkout has changes or an operation in progress.

    Returns the branch that is checked out.
    """
    branch = repository.branch()
    if clean:
        state = load_state(repository, branch) if branch else None
        if state and state.batch and require_current(repository).backport.unfinished:
            hint = "Run `backport cherry-pick` with --continue, --skip or --abort."
            raise RefusedError(f"{branch} is in the middle of a series.", hint=hint)
        if operation := repository.operation():
            hint = f"Run `git {operation} --continue` or `--abort`."
            raise RefusedError(f"A git {operation} is in progress.", hint=hint)
        if changed := repository.changed_files():
            hint = "Commit or stash them. A new backport can go to --worktree DIR instead."
            raise RefusedError(f"There are uncommitted changes in {first_few(changed, 5)}.", hint=hint)
    if repository.git.attempt("var", "GIT_COMMITTER_IDENT").code:
        raise RefusedError("git does not know who you are.", hint="Set user.name and user.email with `git config`.")
    return branch


def _marker_file(repository: Repository) -> Path:
    return repository.git_dir / "backport-unused-branch"


def _delete_branch(repository: Repository, branch: str, tip: str | None) -> None:
    if tip:
        repository.git.run("update-ref", "-d", f"refs/heads/{branch}", tip)
    forget_state(repository, branch)


def _checkout_of(repository: Repository, branch: str) -> Path | None:
    return next((folder for folder, name in repository.checkouts().items() if name == branch), None)
