"""Starts, extends, continues and aborts a series."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from backport.branches import Branches, Tip
from backport.picking.picker import Picker
from backport.picking.requesting import Options, addition, new_series
from backport.picking.rescue import drop_work
from backport.record import read_backport, require_current
from backport.repository import Repository
from backport.state import Batch, State, forget_state, load_state, save_state
from backport_evidence.errors import RefusedError
from backport_evidence.reports.words import first_few
from backport_evidence.series import Backport


class Outcome(NamedTuple):
    backport: Backport
    folder: Path
    started_on: Tip | None = None
    dropped: str | None = None  # a ref to work that was dropped
    left_out: Sequence[str] = ()  # files whose edits were not staged


class Aborted(NamedTuple):
    now_on: str
    dropped: str | None
    worktree: Path | None = None  # one that the command made


def start(
    repository: Repository, refs: Sequence[str], onto: str, options: Options, branch: str | None, worktree: Path | None
) -> Outcome:
    _require_ready(repository, clean=worktree is None)
    branches = Branches(repository, options.remote)
    state, batch, target = new_series(repository, branches, refs, onto, options, branch)
    branch = state.branch
    _require_free(branches, branch)
    batch.came_from = target.commit if worktree else repository.branch() or repository.head()
    batch.own_worktree = worktree is not None
    save_state(repository, state)
    try:
        repository = _enter_new_branch(repository, branch, target.commit, worktree)
    except RefusedError:
        forget_state(repository, branch)
        raise
    Picker(repository, state, batch).run()
    return Outcome(read_backport(repository, state, target.commit, repository.head()), repository.root, target)


def append(repository: Repository, refs: Sequence[str], options: Options) -> Outcome:
    _require_ready(repository, clean=True)
    current = require_current(repository, options.remote, hint="Name the release with --onto BRANCH.")
    if repository.branch() is None:
        raise RefusedError("HEAD is detached.", hint="Give the backport a branch with `git switch -c NAME`.")
    state = current.state
    state.batch = batch = addition(repository, current, refs, options)
    save_state(repository, state)
    Picker(repository, state, batch).run()
    return _outcome(repository)


def resume(repository: Repository, note: str, accept: bool, options: Options) -> Outcome:
    picker = Picker(repository, *_in_progress(repository, options))
    picker.resume(note, accept)
    picker.run()
    outcome = _outcome(repository)
    return outcome if outcome.backport.unfinished else outcome._replace(left_out=repository.changed_files())


def skip(repository: Repository, note: str, options: Options) -> Outcome:
    state, batch = _in_progress(repository, options)
    picker = Picker(repository, state, batch)
    dropped = None
    if batch.queue:
        picker.require_uncommitted()
        dropped = drop_work(repository, repository.head())
        picker.skip(note)
    picker.run()
    return _outcome(repository)._replace(dropped=dropped)


def abort(repository: Repository) -> Aborted:
    """Undoes the command that is in progress. Picks of earlier commands stay."""
    state, batch = _in_progress(repository, Options())
    dropped = drop_work(repository, batch.head_before)
    if batch.came_from is None:
        state.batch, state.unnoted = None, batch.unnoted_before
        save_state(repository, state)
        return Aborted(state.branch, dropped)
    now_on = batch.came_from
    if repository.git.attempt("checkout", "--quiet", "--no-overwrite-ignore", now_on, "--").code:
        now_on = batch.head_before
        repository.git.run("checkout", "--quiet", "--detach")
    repository.git.run("update-ref", "-d", f"refs/heads/{state.branch}", batch.head_before)
    forget_state(repository, state.branch)
    return Aborted(now_on, dropped, repository.root if batch.own_worktree else None)


def _enter_new_branch(repository: Repository, branch: str, base: str, worktree: Path | None) -> Repository:
    """`checkout -b` would change the files first, and only then find that the branch cannot be made."""
    git = repository.git
    result = git.attempt("branch", "--no-track", "--create-reflog", branch, base)
    if result.code == 0:
        if worktree:
            result = git.attempt("worktree", "add", "--", str(worktree), branch)
        else:
            result = git.attempt("checkout", "--no-overwrite-ignore", branch, "--")
        # A post-checkout hook that fails does so after the switch.
        if result.code == 0 or f"branch refs/heads/{branch}" in git.fields("worktree", "list", "--porcelain", "-z"):
            return Repository(worktree) if worktree else repository
        git.run("update-ref", "-d", f"refs/heads/{branch}", base)
    raise RefusedError(f"git cannot start {branch}:\n{result.reason}", hint="Mend that, or use --branch or --worktree.")


def _outcome(repository: Repository) -> Outcome:
    return Outcome(require_current(repository).backport, repository.root)


def _require_free(branches: Branches, branch: str) -> None:
    if where := branches.whereabouts(branch):
        raise RefusedError(
            f"The branch {branch} exists already, {where}.",
            hint=f"Go on there with `git switch {branch}`, or choose another name with --branch.",
        )


def _require_ready(repository: Repository, *, clean: bool) -> None:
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


def _in_progress(repository: Repository, options: Options) -> tuple[State, Batch]:
    branch = repository.branch()
    state = load_state(repository, branch) if branch else None
    if state is None or state.batch is None:
        raise RefusedError("No series is in progress here.", hint="Go to the branch or worktree where it stopped.")
    state.batch.resolve = options.resolve or state.batch.resolve
    state.batch.resolver = options.resolver or state.batch.resolver
    return state, state.batch
