"""Pushes a backport's branch without harm to what others have put there."""

from backport.git.repository import Commit, Repository
from backport.git.trailers import has_record
from backport.record.placeholder import find_placeholder, is_placeholder
from backport.record.reader import CurrentBackport
from backport.record.state import save_state
from backport_evidence.errors import GitError, RefusedError

_KEPT = "The branch is kept. If someone else has pushed to it, merge their commits; then publish again."


def push(repository: Repository, current: CurrentBackport, remote: str) -> tuple[str | None, bool]:
    """Returns the remote's earlier tip, and whether the push was forced.

    It forces only over our own last push, or over a placeholder whose parent the branch has.
    """
    git, backport, state = repository.git, current.backport, current.state
    ref = f"refs/heads/{state.branch}"
    tip = _remote_tip(repository, remote, ref)
    forward = tip is None or git.is_ancestor(tip, backport.head)
    force = []
    if tip and forward and tip != state.pushed:
        if not any(has_record(commit.message) for commit in repository.log(tip, f"^{backport.base}")):
            raise RefusedError(
                f"{remote} has a branch {state.branch} that is not this backport.",
                hint="Rename this one with `git branch -m NAME`. If that branch is yours, push to it once with git.",
            )
        record_foreign_commits(repository, current, tip)
    elif tip and not forward and (tip == state.pushed or _only_drops_placeholder(repository, tip, backport.head)):
        if lost := _first_lost_commit(repository, current, tip):
            raise RefusedError(
                f"The push would drop {lost.id[:8]} from {remote}, which may not be yours: {lost.subject}",
                hint=f"Cherry-pick it back, or drop it yourself: git push --force-with-lease {remote} HEAD",
            )
        force = [f"--force-with-lease={ref}:{tip}"]
    result = git.attempt("push", "--no-follow-tags", *force, "--", remote, f"{backport.head}:{ref}")
    if result.code:
        raise GitError(f"The push to {remote} failed:\n{result.reason}", hint=_KEPT)
    state.pushed = backport.head
    save_state(repository, state)
    return tip, bool(force)


def record_foreign_commits(repository: Repository, current: CurrentBackport, tip: str) -> None:
    """Records the commits that reached the remote without us. They may be rebased, but never dropped."""
    base, state = current.backport.base, current.state
    new = repository.log(tip, f"^{base}", "--ignore-missing", f"^{state.pushed or base}")
    state.found = [*state.found, *map(_identity, new)]


def _only_drops_placeholder(repository: Repository, tip: str, head: str) -> bool:
    placeholder = find_placeholder(repository, tip)
    return placeholder is not None and repository.git.is_ancestor(placeholder.parents[0], head)


def _remote_tip(repository: Repository, remote: str, ref: str) -> str | None:
    where = repository.config.get(f"remote.{remote}.pushurl", remote)
    listed = (line.split("\t") for line in repository.git.text("ls-remote", "--", where, ref).splitlines())
    return next((commit for commit, name in listed if name == ref), None)


def _first_lost_commit(repository: Repository, current: CurrentBackport, tip: str) -> Commit | None:
    """Returns a commit that a forced push would drop, and that is neither ours nor on the branch in another form."""
    backport = current.backport
    kept = {_identity(commit) for commit in repository.log(f"{tip}..{backport.head}")}
    release = current.branches.find_release(backport.onto)
    replaced = ("--cherry-pick", "--left-only", f"{tip}...{backport.head}")
    author = repository.git.text("var", "GIT_AUTHOR_IDENT").partition(" <")[0]
    committer = repository.git.text("var", "GIT_COMMITTER_IDENT").partition(" <")[0]
    for commit in repository.log(*replaced, f"^{release.commit if release else backport.base}"):
        # A merge that git made by itself, as GitHub's "Update branch" does, holds no one's work.
        is_merge = len(commit.parents) > 1
        if is_merge and not repository.git.text("diff-tree", "--cc", "--no-commit-id", commit.id).strip():
            continue
        if is_placeholder(repository, commit):
            continue
        made_here = commit.committed.rpartition(" ")[0] == committer and _identity(commit) not in current.state.found
        is_ours = made_here and (commit.author == author or has_record(commit.message))
        if _identity(commit) not in kept and not is_ours:
            return commit
    return None


def _identity(commit: Commit) -> str:
    """Identifies a commit by what a rebase or an amend leaves unchanged."""
    return f"{commit.author} {commit.authored} {commit.subject}"
