"""Gives a backport that was picked onto a tag the branch that its PR needs.

The commits go on naming the tag, so their evidence holds. This clone's state and the PR's base name the branch.
"""

from msgspec.structs import replace

from backport.forge.model import Pull
from backport.git.branches import Branches
from backport.git.repository import Repository
from backport.publishing.find_pr import goes_to
from backport.publishing.pr_body import read_record
from backport.publishing.publisher import Publisher
from backport.record.reader import CurrentBackport, require_current
from backport.record.state import save_state
from backport_evidence.errors import GitError, RefusedError
from backport_evidence.text import first_few


def choose_branch(publisher: Publisher, name: str | None, *, dry_run: bool) -> None:
    """Points the publisher at the branch `name`, which is made at the tag if the remote lacks it."""
    repository, current = publisher.repository, publisher.current
    backport, state, branches = current
    if name is None or name == backport.onto:
        _refuse_tag(repository, current)
        return
    exists = _check_branch(repository, current, name)
    made = f"the branch {name} on {branches.remote}, at {state.series.onto}."
    if not dry_run:
        publisher.connection.reader.require_token()  # Without one, the remote is left as it was.
        if not exists:
            _create_branch(repository, current, name)
        _remember(repository, current, name)
    if not exists:
        publisher.listener.did(f"{'Would make' if dry_run else 'Made'} {made}")
    publisher.current = current._replace(backport=replace(backport, onto=name))


def with_branch_of(repository: Repository, current: CurrentBackport, pull: Pull) -> CurrentBackport:
    """Learns from the PR which branch stands for the tag, if the backport was picked onto one."""
    record = read_record(pull.body)
    name = record.backport.onto if record and goes_to(pull, record.backport.onto) else pull.base
    if name == current.backport.onto or not _is_tag(current.branches, current.state.series.onto):
        return current
    _check_branch(repository, current, name)
    _remember(repository, current, name)
    return require_current(repository, current.branches.remote)


def _is_tag(branches: Branches, name: str) -> bool:
    return not branches.find(name) and branches.fetch_tag(name) is not None


def _refuse_tag(repository: Repository, current: CurrentBackport) -> None:
    backport, _, branches = current
    release = branches.find_release(backport.onto)
    if release and release.is_tag and not branches.fetch(backport.onto):
        prefix = f"refs/remotes/{branches.remote}/"
        refs = repository.git.text("for-each-ref", f"--points-at={release.commit}", "--format=%(refname)", prefix)
        names = [name for ref in refs.split() if (name := ref.removeprefix(prefix)) not in ("HEAD", backport.source)]
        known = f" These branches are at the tag: {first_few(names, 3)}." if names else ""
        raise RefusedError(
            f"{backport.onto} is a tag, and a PR needs a branch to go to.",
            hint=f"Name one with `backport publish --onto BRANCH`. A new one is made at the tag.{known}",
        )


def _check_branch(repository: Repository, current: CurrentBackport, name: str) -> bool:
    """Refuses a branch that the PR cannot go to. Returns whether the remote has the branch already."""
    backport, state, branches = current
    if not _is_tag(branches, state.series.onto):
        hint = f"Leave --onto out, or start another backport with `backport cherry-pick REF... --onto {name}`."
        raise RefusedError(f"This backport was picked onto the branch {backport.onto}, and not onto a tag.", hint=hint)
    if name in (backport.branch, backport.source) or not branches.is_valid_name(name) or branches.find_tag(name):
        hint = "Choose a name that no tag has, nor the backport or its source branch."
        raise RefusedError(f"'{name}' cannot name the release's branch.", hint=hint)
    exists = branches.fetch(name)
    if exists and not repository.git.is_ancestor(state.series.base, f"refs/remotes/{branches.remote}/{name}"):
        hint = "Name a branch that was cut from the tag, or a new one."
        raise RefusedError(f"{branches.remote}/{name} does not hold {state.series.onto}.", hint=hint)
    return exists


def _create_branch(repository: Repository, current: CurrentBackport, name: str) -> None:
    remote, ref = current.branches.remote or "", f"refs/heads/{name}"
    # The empty lease fails the push if someone has made the branch meanwhile.
    options = ("--no-follow-tags", f"--force-with-lease={ref}:")
    pushed = repository.git.attempt("push", *options, "--", remote, f"{current.state.series.base}:{ref}")
    if pushed.code:
        hint = "Ask someone who may push there to make the branch at the tag. Then publish again."
        raise GitError(f"The branch {name} cannot be made on {remote}:\n{pushed.reason}", hint=hint)


def _remember(repository: Repository, current: CurrentBackport, name: str) -> None:
    current.state.release_branch = name
    save_state(repository, current.state)
