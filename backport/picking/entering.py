"""Checks that a checkout is ready for a pick, and puts it on the backport's branch."""

from pathlib import Path

from backport.branches import Branches
from backport.record import require_current
from backport.repository import Repository
from backport.state import State, forget_state, load_state, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.reports.words import first_few


def enter_new_branch(repository: Repository, state: State, worktree: Path | None) -> Repository:
    """`checkout -b` would change the files first, and only then find that the branch cannot be made."""
    git, branch, base = repository.git, state.branch, state.series.base
    save_state(repository, state)
    result = git.attempt("branch", "--no-track", "--create-reflog", branch, base)
    if result.code == 0:
        if worktree:
            result = git.attempt("worktree", "add", "--", str(worktree), branch)
        else:
            result = git.attempt("checkout", "--no-overwrite-ignore", branch, "--")
        # A post-checkout hook that fails does so after the switch.
        if result.code == 0 or f"branch refs/heads/{branch}" in git.fields("worktree", "list", "--porcelain", "-z"):
            return repository.at(worktree) if worktree else repository
        git.run("update-ref", "-d", f"refs/heads/{branch}", base)
    forget_state(repository, branch)
    raise RefusedError(f"git cannot start {branch}:\n{result.reason}", hint="Mend that, or use --branch or --worktree.")


def move_branch(repository: Repository, branch: str, commit: str) -> None:
    result = repository.git.attempt("checkout", "--quiet", "--no-overwrite-ignore", "--no-track", "-B", branch, commit)
    if result.code and repository.head() != commit:
        raise RefusedError(f"git cannot move {branch}:\n{result.reason}", hint="Mend that, then try again.")


def require_free(branches: Branches, branch: str) -> None:
    if where := branches.whereabouts(branch):
        raise RefusedError(
            f"The branch {branch} exists already, {where}.",
            hint=f"Go on there with `git switch {branch}`, or choose another name with --branch.",
        )


def require_ready(repository: Repository, *, clean: bool) -> None:
    if clean:
        branch = repository.branch()
        state = load_state(repository, branch) if branch else None
        if state and state.batch and require_current(repository).backport.unfinished:
            raise RefusedError(
                f"{branch} is in the middle of a series.",
                hint="Run `backport cherry-pick` with --continue, --skip or --abort.",
            )
        if operation := repository.operation():
            raise RefusedError(
                f"A git {operation} is in progress.", hint=f"Run `git {operation} --continue` or `--abort`."
            )
        if changed := repository.changed_files():
            listed = first_few(changed, 5)
            raise RefusedError(
                f"There are uncommitted changes in {listed}.", hint="Commit or stash them, or use --worktree DIR."
            )
    if repository.git.attempt("var", "GIT_COMMITTER_IDENT").code:
        raise RefusedError("git does not know who you are.", hint="Set user.name and user.email with `git config`.")
