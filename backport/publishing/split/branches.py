"""Makes a branch for each group of commits. The checkout and the series' own branch are not touched."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from backport.git.merge_tree import scratch_index
from backport.git.repository import Commit, Repository
from backport.publishing.pr_body import Stack
from backport.publishing.split.groups import Group, group_commits, stacks
from backport.record.reader import CurrentBackport, read_backport
from backport.record.state import SeriesState, load_state, save_state
from backport_evidence.errors import RefusedError

# Where each part's branch was left, so that a person's commit on it is noticed.
_WRITTEN = "refs/backport/parts/"
_IDENTITY = {
    "GIT_AUTHOR_NAME": "%an",
    "GIT_AUTHOR_EMAIL": "%ae",
    "GIT_AUTHOR_DATE": "%ad",
    "GIT_COMMITTER_NAME": "%cn",
    "GIT_COMMITTER_EMAIL": "%ce",
    "GIT_COMMITTER_DATE": "%cd",
}


class Part(NamedTuple):
    current: CurrentBackport
    stack: Stack


def make_parts(repository: Repository, series: CurrentBackport, *, stack_all: bool) -> list[Part]:
    """Returns the parts, each after those that it builds on. It writes commits, but no ref."""
    backport = series.backport
    if repository.git.commit_id(_WRITTEN + backport.branch):
        raise RefusedError(
            f"{backport.branch} is a part already.", hint="Split on the series' branch, or publish without --split."
        )
    groups = group_commits(repository, backport, series.state.unnoted)
    parts = []
    for stacked in [groups] if stack_all else stacks(groups):
        head, below = backport.base, Stack()
        for group in stacked:
            branch = f"{backport.branch}-part-{group.label.removeprefix('#')}"
            copies = _replay(repository, group, head, branch, backport.base)
            head = copies[group.commits[-1].id]
            state = load_state(repository, branch) or SeriesState(branch, series.state.series, series.state.remote)
            state.series, state.release_branch = series.state.series, series.state.release_branch
            state.unnoted = [replace(step, commit=copies.get(step.commit or "")) for step in group.unnoted]
            part = CurrentBackport(read_backport(repository, state, backport.base, head), state, series.branches)
            parts.append(Part(part, below))
            below = Stack(tuple(pick.label for pick in part.backport.picks), (*below.branches, branch))
        differing = repository.changed_between(head, backport.head)
        if any(group.paths.intersection(differing) for group in stacked):
            raise _interleaved_error(stacked[-1])
    return parts


def write_branches(repository: Repository, series_head: str, parts: Sequence[Part]) -> None:
    """Creates or moves the parts' branches: all of them, or none."""
    git = repository.git
    checked_out = git.fields("worktree", "list", "--porcelain", "-z")
    updates = []
    for backport in (part.current.backport for part in parts):
        branch, ref = backport.branch, f"refs/heads/{backport.branch}"
        tip = git.commit_id(ref)
        added = ("--cherry-pick", "--left-only", f"{tip}...{series_head}", "--ignore-missing", f"^{_WRITTEN}{branch}")
        if tip not in (None, backport.head) and (lost := repository.log(*added)):
            raise RefusedError(
                f"{branch} has a commit that this branch lacks, {lost[0].id[:8]}: {lost[0].subject}",
                hint=f"Cherry-pick it onto this branch, or take it off {branch}.",
            )
        if tip != backport.head and f"branch {ref}" in checked_out:
            raise RefusedError(f"{branch} has to move, but is checked out.", hint="Switch that worktree away from it.")
        updates += [f"update {ref} {backport.head}\n", f"update {_WRITTEN}{branch} {backport.head}\n"]
    git.run("update-ref", "-m", "backport: split", "--stdin", stdin="".join(updates))
    for part in parts:
        save_state(repository, part.current.state)


def _replay(repository: Repository, group: Group, head: str, branch: str, base: str) -> dict[str, str]:
    """Copies the commits onto `head`, and maps old ids to new. One that is there already keeps its id and its run."""
    earlier = repository.log("--ignore-missing", _WRITTEN + branch, f"^{base}")
    copies = {}
    for commit in group.commits:
        if commit.parents != (head,):
            head = _copy(repository, commit, head, _moved_tree(repository, group, commit, head), earlier)
        else:
            head = commit.id
        copies[commit.id] = head
    return copies


def _moved_tree(repository: Repository, group: Group, commit: Commit, parent: str) -> str:
    """Returns the commit's tree on a new parent. No other stack touches its files, so whole files are taken."""
    with scratch_index() as env:
        repository.git.run("read-tree", "-i", "-m", "--aggressive", commit.parents[0], parent, commit.id, env=env)
        written = repository.git.attempt("write-tree", env=env)
    if written.code:
        raise _interleaved_error(group)
    return written.text


def _copy(repository: Repository, commit: Commit, parent: str, tree: str, earlier: Sequence[Commit]) -> str:
    """Commits `tree` with the original's names and dates, so that every clone makes the same commit."""
    git = repository.git
    for copy in earlier:  # An earlier copy is reused, since signing again would give another id.
        same = copy._replace(id=commit.id, parents=commit.parents) == commit and copy.parents == (parent,)
        if same and copy.tree == tree:
            return copy.id
    values = git.text("log", "-1", "--date=raw", f"--format={'%x00'.join(_IDENTITY.values())}", commit.id, "--")
    signing = ["--gpg-sign"] if git.attempt("config", "--type=bool", "commit.gpgSign").text == "true" else []
    env = dict(zip(_IDENTITY, values.split("\0"), strict=True))
    return git.text("commit-tree", *signing, "-p", parent, tree, stdin=commit.message, env=env)


def _interleaved_error(group: Group) -> RefusedError:
    return RefusedError(
        f"The commits of {group.label} are mixed with another PR's in the same files, so they cannot be split.",
        hint="Bring each PR's commits together with `git rebase -i`, or publish without --split.",
    )
