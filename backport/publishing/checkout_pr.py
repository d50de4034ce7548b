"""Checks a published backport out, so that someone else can go on with it."""

from backport.forge.connection import Connection, Destination
from backport.forge.interface import Forge
from backport.forge.model import Pull
from backport.forge.remote_url import remote_slug
from backport.git.branches import Branches
from backport.git.pr_refs import parse_refs
from backport.git.repository import Repository
from backport.git.trailers import Series, has_record, parse
from backport.publishing.evidence_comment import MARKER, notes_in
from backport.publishing.push import record_foreign_commits
from backport.publishing.record_recovery import recover_steps
from backport.publishing.release_branch import with_branch_of
from backport.record.placeholder import find_placeholder
from backport.record.reader import CurrentBackport, require_current
from backport.record.state import save_state
from backport.validating.evidence import keep_notes
from backport_evidence.errors import RefusedError
from backport_evidence.text import first_few


def check_out(repository: Repository, ref: str, destination: Destination) -> tuple[Pull, CurrentBackport]:
    """Switches to the PR's branch, with its record and notes. A local branch of that name can only move forward."""
    if changed := repository.changed_files():
        raise RefusedError(f"There are uncommitted changes in {first_few(changed, 5)}.", hint="Commit or stash them.")
    if operation := repository.operation():
        raise RefusedError(f"A git {operation} is in progress.", hint="Finish it, or abort it.")
    branches = Branches(repository, destination.remote)
    connection = Connection(repository, branches, destination)
    pull = connection.require_pull(_pr_number(repository, ref, connection.reader), "the number")
    comments = connection.reader.comments(pull.number)
    head = _fetch(repository, branches, pull)
    series = _read_series(repository, branches, pull, head)
    push_remote = _push_remote(repository, branches, pull, connection.reader.address.slug)
    _switch(repository, pull.head_branch, head)
    if push_remote:
        name, new_url = push_remote
        if new_url:
            repository.git.run("remote", "add", "--", name, new_url)
        repository.git.run("config", "--", f"branch.{pull.head_branch}.pushRemote", name)
    branches.fetch(series.source)
    current = with_branch_of(repository, require_current(repository, branches.remote), pull)
    current.state.remote = branches.remote
    record_foreign_commits(repository, current, head)
    current.state.pushed = head
    save_state(repository, current.state)
    # Anyone can post a comment that looks like ours.
    own = [comment for comment in comments if comment.author == pull.author and comment.body.startswith(MARKER)]
    keep_notes(repository, *notes_in(own))
    return pull, recover_steps(repository, current, pull.body)


def _pr_number(repository: Repository, ref: str, forge: Forge) -> int:
    parsed = parse_refs(repository, [ref])
    if len(parsed) != 1 or not parsed[0].pr:
        raise RefusedError(f"'{ref}' is not one PR.", hint="Give the backport's number or URL.")
    slug = forge.address.slug
    if not forge.is_named(parsed[0].slug or slug):
        raise RefusedError(
            f"That URL is a PR of {parsed[0].slug}, but the remote is {slug}.", hint="Name its remote with --remote."
        )
    return parsed[0].pr


def _fetch(repository: Repository, branches: Branches, pull: Pull) -> str:
    if pull.merge_commit:
        raise RefusedError(f"#{pull.number} has been merged.", hint="Name a backport that is still to be merged.")
    ours = f"refs/backport/pull/{pull.number}"
    if not branches.fetch_ref(f"refs/pull/{pull.number}/head", ours):
        raise RefusedError(f"#{pull.number} cannot be found on the remote.", hint="Check --remote and --repo.")
    branches.fetch(pull.base)
    return repository.git.text("rev-parse", ours)


def _read_series(repository: Repository, branches: Branches, pull: Pull, head: str) -> Series:
    """Reads the series from the PR's commits, and checks its branch names, which the PR's author chose."""
    own = repository.log("--ignore-missing", head, f"^refs/remotes/{branches.remote}/{pull.base}")
    try:
        records = filter(None, (parse(commit.message) for commit in own if has_record(commit.message)))
        series = next((record.series for record in records), None)
    except ValueError as error:
        raise RefusedError(f"The record of #{pull.number} is damaged: {error}.", hint=_git_hint(pull)) from error
    if series is None:
        raise RefusedError(f"#{pull.number} is not a backport: none of its commits has a record.", hint=_git_hint(pull))
    names = (pull.head_branch, series.onto, series.source)
    if len(set(names)) < len(names) or not all(map(branches.is_valid_name, names)):
        raise RefusedError(f"The branch names of #{pull.number} cannot be used here.", hint=_git_hint(pull))
    if series.onto != pull.base:
        branches.fetch(series.onto)
    tip = repository.git.commit_id(f"refs/heads/{pull.head_branch}")
    if tip and not any(has_record(commit.message) for commit in repository.log(tip, f"^{series.base}")):
        raise RefusedError(
            f"This clone has a branch {pull.head_branch} that is not a backport.",
            hint="Rename it with `git branch -m`.",
        )
    return series


def _push_remote(repository: Repository, branches: Branches, pull: Pull, slug: str) -> tuple[str, str | None] | None:
    """Returns the remote that holds the PR's branch, with its URL if it must be added. None if the fork is gone."""
    wanted, remote = pull.head_slug, branches.remote
    if wanted is None or remote is None:
        return None
    if wanted.lower() == slug.lower():
        return remote, None
    if repository.git.commit_id(f"refs/remotes/{remote}/{pull.head_branch}"):
        raise RefusedError(
            f"The fork's branch {pull.head_branch} has the name of one of {remote}, and would hide it here.",
            hint=_git_hint(pull),
        )
    for name in branches.remotes:
        if (remote_slug(repository, name) or "").lower() == wanted.lower():
            return name, None
    name = f"fork-{wanted.partition('/')[0]}"
    before, found, after = repository.config[f"remote.{remote}.url"].rpartition(remote_slug(repository, remote) or slug)
    if name in branches.remotes or not found:
        raise RefusedError(
            f"#{pull.number} comes from the fork {wanted}, which is not a remote here.",
            hint="Add it with `git remote add NAME URL`.",
        )
    return name, before + wanted + after


def _switch(repository: Repository, branch: str, head: str) -> None:
    git = repository.git
    tip = git.commit_id(f"refs/heads/{branch}")
    if tip and git.is_ancestor(head, tip):
        arguments = [branch]
    elif tip is None or git.is_ancestor(f"{tip}^" if find_placeholder(repository, tip) else tip, head):
        arguments = ["--no-track", "--force-create", branch, head]
    else:
        raise RefusedError(
            f"The branch {branch} here has commits that the PR lacks, and lacks some of the PR's.",
            hint="Keep it under another name with `git branch -m`, then try again.",
        )
    # git would move a branch that another worktree has checked out.
    if branch != repository.branch() and branch in repository.checkouts().values():
        raise RefusedError(f"{branch} is checked out in another worktree.", hint="Run the command there.")
    switched = git.attempt("switch", "--no-overwrite-ignore", *arguments)
    # A post-checkout hook that fails does so after the switch.
    if switched.code and not (repository.branch() == branch and git.is_ancestor(head, "HEAD")):
        raise RefusedError(f"git cannot switch to {branch}:\n{switched.reason}", hint="Mend that, then try again.")


def _git_hint(pull: Pull) -> str:
    return f"To look at it anyway: git switch --detach refs/backport/pull/{pull.number}"
