"""Stores what a backport branch's commits cannot hold: the queue, and the steps that no commit notes yet."""

import re
from enum import Enum, auto
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backport.git.repository import Repository
from backport.git.trailers import Series
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning
from backport_evidence.storage import codec
from backport_validators.system.git import to_text

Resolve = Literal["suggest", "auto", "verified", "none"]
WarningsBySource = dict[str, tuple[PickWarning, ...]]


class BatchPhase(Enum):
    """Where a batch stands. A kill may leave it in any phase, which is worked out from its stored fields.

    (a new refresh)    -> MOVING_BRANCH   Any other batch starts in PICKING.
    MOVING_BRANCH      -> PICKING         `branch_moved`
    PICKING            -> ADVISING        `meet_conflict`
    ADVISING, SKIPPING -> WAITING         `stop_at_conflict`; AUTO_RESOLVING instead if the suggestions are taken
    (a step is next)   -> PICKING         The Queue settles the step, or holds it as pending again.
    (a step is next)   -> SKIPPING        `begin_skip`; `end_skip` leads back to PICKING or ADVISING
    (the last step)    -> FINISHING       The Queue settles it. The batch is then deleted.
    (any phase)        -> ABORTING        `begin_abort`. The batch is then deleted.
    """

    MOVING_BRANCH = auto()  # A refresh has saved its queue, and the branch is not at the release yet.
    PICKING = auto()
    ADVISING = auto()  # git has stopped at a conflict, whose causes and suggestions are being looked for.
    AUTO_RESOLVING = auto()  # The suggestions are being written and committed, unreviewed.
    WAITING = auto()  # The conflict has been handed to a person.
    SKIPPING = auto()  # Picking goes on after a --skip. If that is cut short, a second --skip must not skip again.
    FINISHING = auto()
    ABORTING = auto()


class Refresh(Struct):
    """The backport as it was before a refresh."""

    series: Series
    steps: dict[str, Step]  # by source commit
    begun: bool = False  # whether the branch has been moved to the release


class Agent(Struct, frozen=True):
    """What --agent and its options say."""

    command: str
    tries: int = 3
    timeout: float = 15 * 60  # seconds, for each try


class Batch(Struct):
    """One `cherry-pick` or `refresh` command that has not ended. Its fields are a stored format."""

    queue: list[Step]
    # For a PR of several commits, by its first one: the two commits between which its whole change lies.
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
    skipping: bool = False
    aborting: bool = False
    agent: Agent | None = None

    @property
    def phase(self) -> BatchPhase:
        if self.aborting:
            return BatchPhase.ABORTING
        if self.refresh and not self.refresh.begun:
            return BatchPhase.MOVING_BRANCH
        if not self.queue:
            return BatchPhase.FINISHING
        if self.skipping:
            return BatchPhase.SKIPPING
        if self.queue[0].outcome != "conflict":
            return BatchPhase.PICKING
        if not self.as_left:
            return BatchPhase.ADVISING
        return BatchPhase.WAITING if self.waits else BatchPhase.AUTO_RESOLVING

    @property
    def waits(self) -> bool:
        """Whether a conflict has been handed to a person, even if an --abort has begun since."""
        if not (self.queue and self.queue[0].outcome == "conflict" and self.as_left):
            return False
        return not any(conflict.unreviewed for conflict in self.queue[0].conflicts)

    # None of the transitions saves the batch. The caller does, before the git command that relies on it.
    def branch_moved(self) -> None:
        if self.refresh:
            self.refresh.begun = True

    def meet_conflict(self) -> None:
        self.as_left = None

    def stop_at_conflict(self, tree: str) -> None:
        self.as_left, self.skipping = tree, False

    def begin_skip(self) -> None:
        self.skipping = True

    def end_skip(self) -> None:
        self.skipping = False

    def begin_abort(self) -> None:
        self.aborting = True

    def add_followups(self, followups: WarningsBySource) -> None:
        self.queue[:] = [with_followups(step, followups) for step in self.queue]
        self.warned = True

    def claim_advice(self) -> bool:
        """Returns True only the first time, since ways round a batch's conflicts are looked for once."""
        is_first, self.advised = not self.advised, True
        return is_first


class SeriesState(Struct):
    branch: str
    series: Series
    remote: str | None = None
    batch: Batch | None = None
    unnoted: list[Step] = []
    pushed: str | None = None  # the last commit that `publish` pushed
    found: list[str] = []  # the commits that `publish` found on the remote's branch, and did not put there
    born: str | None = None  # the reflog's entry for the branch's creation, which tells it from others of its name
    release_branch: str | None = None  # for a series that was picked onto a tag, the branch that its PR goes to

    @property
    def onto(self) -> str:
        return self.release_branch or self.series.onto


def with_followups(step: Step, followups: WarningsBySource) -> Step:
    """Puts the step's warnings of later reverts and fixes before its other ones."""
    return replace(step, warnings=followups.get(step.source, ())).with_warnings(*step.warnings)


def load_state(repository: Repository, branch: str) -> SeriesState | None:
    """Returns a branch's state. It follows `git branch -m`, and ignores what a deleted namesake left behind."""
    reflog = _reflog(repository, branch)
    born = _creation_entry(reflog)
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
    state.born = state.born or _creation_entry(_reflog(repository, state.branch))
    codec.save(_path(repository, state.branch), state)


def forget_state(repository: Repository, branch: str) -> None:
    _path(repository, branch).unlink(missing_ok=True)


def _path(repository: Repository, branch: str) -> Path:
    return repository.data / "series" / codec.file_name(branch)


def _reflog(repository: Repository, branch: str) -> str:
    """Reads the reflog as a file, since a call to git would slow every pick. git moves it with its branch."""
    if repository.has_reftable:
        listing = ("log", "--walk-reflogs", "--date=raw", "--format=%gd %H%x09%gs", f"refs/heads/{branch}", "--")
        entries = [line.partition("@{")[2] for line in repository.git.attempt(*listing).text.split("\n")]
        return "\n".join(f"0 {entry}" if "\tbranch: Created " in entry else entry for entry in reversed(entries))
    try:
        return to_text((repository.common_dir / "logs/refs/heads" / branch).read_bytes())
    except OSError:
        return ""


def _creation_entry(reflog: str) -> str | None:
    """Returns the reflog's entry for the branch's creation, or None once that has expired."""
    match = re.match(r"0+ .*", reflog)
    return match[0] if match else None
