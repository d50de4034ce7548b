"""The empty commit that stands for the rest of a series in a PR that was published at a conflict.

Its trailers hold the queue, so any clone can tell that picks are left, and can take them up. It changes no file, so no
conflict marker is ever pushed.
"""

from backport.git import trailers
from backport.git.repository import Commit, Repository
from backport.record.state import Batch, SeriesState

_WORDS = """\
Hold the place of the picks that are left

This backport stopped at a conflict, and must not be merged as it is.
`backport checkout` with the PR's number takes it over, and removes this commit."""


def make_placeholder(repository: Repository, state: SeriesState, batch: Batch) -> str:
    """Returns a placeholder on top of HEAD. No ref is moved. The one last pushed is used again if it still fits."""
    steps = [*state.unnoted, *(step.without_advice() for step in batch.queue)]
    message = trailers.noted_message(_WORDS, state.series, steps)
    message += f"Signed-off-by: {repository.signature()}\n" if batch.signoff else ""
    git, head = repository.git, repository.head()
    pushed = find_placeholder(repository, state.pushed)
    if pushed and (pushed.parents, pushed.message) == ((head,), message):
        return pushed.id
    signed = git.attempt("config", "--type=bool", "commit.gpgSign").text == "true"  # commit-tree ignores the setting.
    return git.text("commit-tree", *(["--gpg-sign"] if signed else []), "-p", head, f"{head}^{{tree}}", stdin=message)


def find_placeholder(repository: Repository, revision: str | None) -> Commit | None:
    """Returns that commit, if this clone has it and it is a placeholder."""
    commit = repository.commit(revision) if revision and repository.git.commit_id(revision) else None
    return commit if commit and is_placeholder(repository, commit) else None


def is_placeholder(repository: Repository, commit: Commit) -> bool:
    """One that a person has amended with changes is their work, and no longer counts."""
    if len(commit.parents) != 1 or not trailers.has_conflicting_pick(commit.message):
        return False
    return commit.tree == repository.commit(commit.parents[0]).tree
