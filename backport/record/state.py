"""What a backport branch's commits cannot hold: the queue, and what is not noted on a commit yet."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from backport.git.repository import Repository
from backport.git.trailers import Series
from backport_evidence.model.backport import Step
from backport_evidence.storage import codec
from backport_evidence.storage.store import file_name
from backport_validators.system.git import to_text

Resolve = Literal["suggest", "auto", "none"]


class Refresh(Struct):
    """The backport as it was."""

    series: Series
    steps: dict[str, Step]  # by source commit
    begun: bool = False  # whether the branch has been moved to the release


class Batch(Struct):
    """One `cherry-pick` or `refresh` command that has not ended."""

    queue: list[Step]
    # The first commit of a PR that has several -> the two commits between which its whole change lies.
    spans: dict[str, tuple[str, str]]
    head: str  # what the front of the queue is picked onto
    head_before: str
    unnoted_before: list[Step]
    came_from: str | None  # the branch or commit to go back to, if this command made the backport branch
    signoff: bool
    applied: list[Step] = []  # the series' applied steps, which a later pick may give something to do
    own_worktree: bool = False
    asked: list[Step] = []  # the queue as it began
    refs: dict[str, str] = {}  # by source commit, the REF that stands for it
    arguments: list[str] = []  # what follows the REFs in a command that picks the same way
    warned: bool = False  # whether the queue has its warnings of reverts and follow-ups
    advised: bool = False  # whether ways round the conflicts have been looked for
    source_tip: str | None = None
    resolve: Resolve = "suggest"
    resolver: str | None = None
    as_left: str | None = None  # the tree that git wrote at the conflict that waits
    home: str | None = None  # the user's checkout, if this worktree is to go when the batch ends
    refresh: Refresh | None = None
    skipping: bool = False  # from a --skip until the next stop, so that one that is cut short and repeated skips once
    aborting: bool = False

    @property
    def waits(self) -> bool:
        """Whether a conflict has been handed to a person."""
        stops = (step for step in self.queue[:1] if step.outcome == "conflict" and self.as_left)
        return any(not any(each.unreviewed for each in step.conflicts) for step in stops)


class SeriesState(Struct):
    branch: str
    series: Series
    remote: str | None = None
    batch: Batch | None = None
    unnoted: list[Step] = []
    pushed: str | None = None  # the last commit that `publish` pushed
    found: list[str] = []  # the commits that `publish` found on the remote's branch, and did not put there
    born: str | None = None  # the reflog's entry for the branch's creation, which tells it from others of its name


def load_state(repository: Repository, branch: str) -> SeriesState | None:
    """Follows `git branch -m`, and ignores what a deleted branch of the same name left behind."""
    reflog = _reflog(repository, branch)
    born = _birth(reflog)
    former = re.findall(r"\tBranch: renamed refs/heads/(\S+) to ", reflog)
    for name in (branch, *reversed(former)):
        state = codec.load(_path(repository, name), SeriesState)
        if state and (state.born == born or (name == branch and None in (state.born, born))):
            if name != branch:
                _path(repository, name).replace(_path(repository, branch))
            state.branch = branch
            return state
    return None


def save_state(repository: Repository, state: SeriesState) -> None:
    state.born = state.born or _birth(_reflog(repository, state.branch))
    codec.save(_path(repository, state.branch), state)


def forget_state(repository: Repository, branch: str) -> None:
    _path(repository, branch).unlink(missing_ok=True)


def _path(repository: Repository, branch: str) -> Path:
    return repository.data / "series" / file_name(branch)


def _reflog(repository: Repository, branch: str) -> str:
    """Read as a file, since a call to git would slow every pick. git moves and deletes it with its branch."""
    try:
        return to_text((repository.common_dir / "logs/refs/heads" / branch).read_bytes())
    except OSError:
        return ""


def _birth(reflog: str) -> str | None:
    """None once that entry has expired."""
    match = re.match(r"0+ .*", reflog)
    return match[0] if match else None
