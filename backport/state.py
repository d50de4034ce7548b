"""What a backport branch's commits cannot hold: the queue, and what is not noted on a commit yet."""

from pathlib import Path

from msgspec import Struct

from backport.repository import Repository
from backport.trailers import Series
from backport_evidence import codec
from backport_evidence.series import Step
from backport_evidence.store import file_name


class Batch(Struct):
    """One `cherry-pick` command that has not ended."""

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


class State(Struct):
    branch: str
    series: Series
    remote: str | None = None
    batch: Batch | None = None
    unnoted: list[Step] = []
    pushed: str | None = None  # the last commit that `publish` pushed


def load_state(repository: Repository, branch: str) -> State | None:
    return codec.load(_path(repository, branch), State)


def save_state(repository: Repository, state: State) -> None:
    codec.save(_path(repository, state.branch), state)


def forget_state(repository: Repository, branch: str) -> None:
    _path(repository, branch).unlink(missing_ok=True)


def _path(repository: Repository, branch: str) -> Path:
    return repository.data / "series" / file_name(branch)
