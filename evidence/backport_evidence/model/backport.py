"""What was picked, and what it took: Backport, Pick and Conflict."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.warnings import ADVICE_KINDS, PickWarning, WarningKind

ConflictKind = Literal["content", "modify/delete", "add/add", "rename", "other"]
Kept = Literal["release", "source", "edited", "removed"]
Confidence = Literal["high", "low"]
DifferenceKind = Literal["adapted", "dropped", "added", "moved"]
StepOutcome = Literal["picked", "applied", "skipped", "conflict", "pending"]
PickState = Literal["clean", "resolved", "conflict", "applied", "skipped", "pending"]
HunkState = Literal["same", "adapted", "dropped", "added"]
AGENT = "agent"  # stands in the place of a rule's name for what an --agent command made


class Hunk(Struct, frozen=True, omit_defaults=True):
    """Changed lines without context. Each side has the number, from 1, that its first line has or would have.

    A change that has no lines, such as a new mode or binary content, has only its `heading`.
    """

    path: str
    old_start: int = 0
    new_start: int = 0
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    heading: str = ""  # the function that git names

    @property
    def lines(self) -> list[str]:
        """The lines as a diff shows them."""
        return [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)] or [f"({self.heading})"]


class HunkMatch(Struct, frozen=True, omit_defaults=True):
    """One change as the source makes it and as the pick does. Either may take several hunks for it, or none."""

    state: HunkState
    source: tuple[Hunk, ...] = ()
    pick: tuple[Hunk, ...] = ()

    @property
    def path(self) -> str:
        return (self.pick or self.source)[0].path


class Cause(Struct, frozen=True):
    """A commit, with its pull request, that a conflict or a regression goes back to."""

    commit: str
    pr: int | None = None

    @property
    def label(self) -> str:
        return f"#{self.pr}" if self.pr else self.commit[:8]


class ConflictCause(Cause, frozen=True):
    on_release: bool = False  # otherwise it is on the source branch, and the release lacks it
    title: str = ""


class Suggested(Struct, frozen=True, omit_defaults=True):
    """What a rule would make of a conflict."""

    rule: str
    confidence: Confidence
    tree: str
    diff: str  # against the release's side of each conflicting hunk
    left_out: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()  # the other paths that it writes
    warnings: tuple[PickWarning, ...] = ()


class Verification(Struct, frozen=True):
    """What tests showed of a resolution before it was committed."""

    tree: str  # It says nothing about a commit with any other.
    proofs: tuple[str, ...]  # the first few of the pick's own tests that fail before it and pass after
    proof_count: int
    resolved_lines: int  # of code; all of them ran
    tests_passed: int
    checks: tuple[str, ...]  # that passed


class Conflict(Struct, frozen=True, omit_defaults=True):
    path: str
    kind: ConflictKind
    detail: str = ""
    resolution: str | None = None  # "manual", or a rule's name
    kept: Kept | None = None
    caused_by: tuple[ConflictCause, ...] = ()
    # Of a rule's resolution:
    confidence: Confidence | None = None
    unreviewed: bool = False
    left_out: tuple[str, ...] = ()
    elsewhere: tuple[str, ...] = ()
    warnings: tuple[PickWarning, ...] = ()
    digest: str = ""  # of the lines that it changed, which tells when a person has changed them since
    # Until it is resolved:
    suggestion: Suggested | None = None
    why_none: str = ""


class Difference(Struct, frozen=True, omit_defaults=True):
    """A file in which a picked commit does not make the same change as its source."""

    path: str
    kind: DifferenceKind


class Step(Struct, frozen=True, omit_defaults=True):
    """What became of one source commit. It is one of `parts` that make up its pull request."""

    source: str
    outcome: StepOutcome
    pr: int | None = None
    title: str = ""
    parts: int = 1
    commit: str | None = None
    note: str = ""
    conflicts: tuple[Conflict, ...] = ()
    differences: tuple[Difference, ...] = ()
    warnings: tuple[PickWarning, ...] = ()
    hunks: tuple[HunkMatch, ...] = ()  # computed when the record is read, never stored
    # While `refresh` has it in the queue:
    replays: str | None = None  # its commit on the old branch, if that is picked instead of the source
    release_only: bool = False
    # Of a resolution that --resolve verified or --agent committed:
    verified: Verification | None = None

    @property
    def commit_to_pick(self) -> str:
        """The commit that git is given to pick."""
        return self.replays or self.source

    @property
    def label(self) -> str:
        return f"#{self.pr}" if self.pr else self.source[:8]

    @property
    def waits(self) -> bool:
        """Whether it is still to be picked."""
        return self.outcome in ("conflict", "pending")

    def with_warnings(self, *warnings: PickWarning) -> "Step":
        return replace(self, warnings=tuple(dict.fromkeys(self.warnings + warnings)))

    def without_advice(self) -> "Step":
        """Drops the suggestions and warnings that hold only until the step is resolved or tried again."""
        dropped = set(ADVICE_KINDS)
        # If no person was there to read that the resolver failed, the record must say so.
        if not any(conflict.unreviewed for conflict in self.conflicts):
            dropped.add(WarningKind.RESOLVER)
        return replace(
            self,
            conflicts=tuple(replace(conflict, suggestion=None, why_none="") for conflict in self.conflicts),
            warnings=tuple(each for each in self.warnings if each.kind not in dropped and not each.offers_command),
        )


class Pick(Struct, frozen=True):
    """One pull request, or one plain commit, of a series."""

    steps: tuple[Step, ...]

    @property
    def pr(self) -> int | None:
        return self.steps[0].pr

    @property
    def label(self) -> str:
        return self.steps[0].label

    @property
    def title(self) -> str:
        return self.steps[0].title

    @property
    def conflicts(self) -> list[Conflict]:
        return [conflict for step in self.steps for conflict in step.conflicts]

    @property
    def differences(self) -> list[Difference]:
        return [difference for step in self.steps for difference in step.differences]

    @property
    def state(self) -> PickState:
        outcomes = {step.outcome for step in self.steps}
        if "conflict" in outcomes:
            return "conflict"
        if "pending" in outcomes:
            return "pending"
        if "picked" not in outcomes:
            return "skipped" if "skipped" in outcomes else "applied"
        return "resolved" if self.conflicts or "skipped" in outcomes else "clean"

    @property
    def warnings(self) -> list[PickWarning]:
        warnings = list(dict.fromkeys(warning for step in self.steps for warning in step.warnings))
        for conflict in self.conflicts:
            warnings += conflict.suggestion.warnings if conflict.suggestion else conflict.warnings
            warnings += [PickWarning(WarningKind.LEFT_OUT, sentence) for sentence in conflict.left_out]
        parts = max(step.parts for step in self.steps)
        missing = parts - sum(step.outcome != "skipped" for step in self.steps)
        if 0 < missing < parts:
            warnings.append(PickWarning(WarningKind.PARTIAL, f"The branch lacks {missing} of its {parts} commits."))
        return warnings

    @property
    def unreviewed(self) -> bool:
        """Whether a resolution was committed that no person saw."""
        return any(conflict.unreviewed for conflict in self.conflicts)

    @property
    def unmerged(self) -> bool:
        """Whether the branch holds, or is about to hold, code that has not landed on the source branch."""
        warned = any(warning.kind == WarningKind.UNMERGED for warning in self.warnings)
        return warned and self.state not in ("skipped", "applied")


class ReleaseOnlyCommit(Struct, frozen=True):
    """A commit that a person added to the backport branch."""

    commit: str
    author: str
    subject: str


class Backport(Struct, frozen=True):
    branch: str
    onto: str
    source: str
    base: str
    head: str
    picks: tuple[Pick, ...] = ()
    release_only: tuple[ReleaseOnlyCommit, ...] = ()
    published_at_conflict: bool = False  # whether a commit of the branch lists picks that are still left

    @property
    def stopped_at(self) -> Step | None:
        return next((step for pick in self.picks for step in pick.steps if step.outcome == "conflict"), None)

    @property
    def unfinished(self) -> bool:
        return any(pick.state in ("conflict", "pending") for pick in self.picks)
