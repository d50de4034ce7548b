"""What the checks saw and what it means: Observation, Finding and Run."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import Any

from msgspec import Struct
from msgspec.structs import force_setattr

from backport_evidence.errors import ExitCode
from backport_evidence.model.backport import Cause
from backport_evidence.model.coverage import ChangedFile, LinesRun
from backport_evidence.model.timing import Timing

OVER_BUDGET = "The budget left no time for it."  # the detail of such a test; another finding sums them up


class Panel(Struct, frozen=True):
    caption: str
    path: str  # of one of the check's artifacts


class Picture(Struct, frozen=True):
    """An image, or one frame of a video: the reference, the other side's and, if they can have one, the difference."""

    part: str  # where it was in the result
    frame: str  # which, in words; empty for an image
    panels: tuple[Panel, ...]


class Outcome(Enum):
    PASSED = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    SKIPPED = auto()
    UNAVAILABLE = auto()  # It could not start: the machine may be at fault, or the series.
    NOT_RUN = auto()


class Problem(Struct, frozen=True):
    """One way of failing. Problems with equal keys and like messages are the same, whatever their texts."""

    key: str
    text: str
    count: int = 1
    killed: bool = False  # as by a machine that is out of memory, which says nothing about the code
    # The whole message without what surely varies, from each run that had the problem. With none, the key decides.
    messages: tuple[str, ...] = ()
    refusal: bool = False  # A service turned the request down, and did not break on it.
    dependency: str = ""  # the module from outside the project that could not be imported


class Leak(Struct, frozen=True):
    """State that an earlier test, or the import of a test file, left changed."""

    by: str
    what: str


class Observation(Struct, frozen=True):
    """What one test, file or command did on one side."""

    id: str
    outcome: Outcome
    detail: str = ""
    output: str = ""
    problems: tuple[Problem, ...] = ()
    group: str | None = None  # what must be run to see it again, such as a test's file; None for the whole check
    container: bool = False  # It only holds others, as a test file does, so it gets no finding when it passes.
    claimed: bool = False  # The series adds it, or says that it shows a fix, so an old failure is no excuse.
    wrong_reason: bool = False  # It failed before it could reach the behaviour that it is about.
    sample: Any = None  # What a comparing kind measured. It means nothing without base's, so base is always asked.
    turn: tuple[int, int] | None = None  # for a test: the process that ran it, and its place in that process's order
    leaks: tuple[Leak, ...] = ()
    reads_log: bool = False  # It rests on a service's log, which depends on what the service was asked before.
    # For a streamed reply: the signs that it was complete. Only base can tell which are due, so base is always asked.
    stream_end: tuple[str, ...] | None = None


class Verdict(StrEnum):
    """What a finding means for the release. The worst comes first, as in the reports."""

    REGRESSED = "regressed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    NOT_RUN = "not-run"
    FIXED = "fixed"
    PREEXISTING = "preexisting"
    PASSED = "passed"
    SKIPPED = "skipped"  # Every test is listed, and a skipped one did not pass.

    @property
    def exit_code(self) -> ExitCode:
        if self in (Verdict.REGRESSED, Verdict.FAILED):
            return ExitCode.FAILED
        return ExitCode.INCOMPLETE if self in (Verdict.INCONCLUSIVE, Verdict.NOT_RUN) else ExitCode.OK

    @property
    def blocks(self) -> bool:
        return self.exit_code != ExitCode.OK


RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}


class Measure(Struct, frozen=True):
    """A figure behind a verdict. One that describes a gap between the sides has no `base`."""

    name: str
    base: float | None
    head: float


class Finding(Struct, frozen=True, omit_defaults=True):
    """What base and head together show about one test, file or command."""

    check: str
    id: str
    verdict: Verdict
    detail: str = ""
    output: str = ""
    unproven: bool = False
    warning: bool = False
    measures: tuple[Measure, ...] = ()
    timings: tuple[Timing, ...] = ()
    caused_by: tuple[Cause, ...] = ()
    quarantined: bool = False
    flaky: bool = False
    polluter: str = ""  # the test after which it fails
    pictures: tuple[Picture, ...] = ()

    @property
    def blocks(self) -> bool:
        return self.verdict.blocks and not self.quarantined

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.PASSED, Verdict.FIXED)

    @classmethod
    def not_run(cls, check: str, reason: str, *, id: str = "", output: str = "") -> "Finding":
        """Makes the finding of a check, or of its part `id`, that gave nothing to judge."""
        return cls(check, id or check, Verdict.NOT_RUN, reason, output)

    @classmethod
    def skipped(cls, check: str, reason: str, *, id: str = "", warning: bool = True) -> "Finding":
        """Makes a finding that does not block, for something that was left unchecked."""
        return cls(check, id or check, Verdict.SKIPPED, reason, warning=warning)


class Artifact(Struct, frozen=True):
    path: str  # relative to the run's folder
    size: int


class Execution(Struct, frozen=True):
    """One process that a check started. `folder` holds its log and is relative to the run's folder."""

    side: str
    command: str
    folder: str
    exit_code: int | None
    seconds: float


class Environment(Struct, frozen=True):
    python: str
    system: str
    platform: str
    accelerators: tuple[str, ...]
    packages: dict[str, str]
    driver: str = ""


class PlannedCheck(Struct, frozen=True):
    """A configured check. Results with equal fingerprints come from the same settings."""

    name: str
    kind: str
    fingerprint: str
    platform: str = ""
    shard: str = ""  # such as "1/4", for a result that holds only a share of the tests

    @property
    def only_reads_code(self) -> bool:
        """Whether it is no test or command, so that its pass does not show that anything ran."""
        return self.kind in ("static", "compatibility")

    @property
    def label(self) -> str:
        return f"{self.name} (shard {self.shard})" if self.shard else self.name


class SelectedTest(Struct, frozen=True):
    path: str
    reason: str


class CheckDecision(Struct, frozen=True):
    """Whether a check will run, and why."""

    name: str
    runs: bool
    reason: str
    selection: tuple[SelectedTest, ...] = ()


class CheckResult(Struct, frozen=True):
    check: PlannedCheck
    findings: tuple[Finding, ...]
    platform: str
    seconds: float = 0.0
    executions: tuple[Execution, ...] = ()
    remarks: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    peak_memory: dict[str, int] = {}  # on the accelerator, in bytes, by side
    pending_on: str = ""  # the hardware that it waits for
    run: str = ""  # the run whose folder holds its files
    carried_from: str = ""  # the head that it really ran on, if an earlier run made it
    selection: tuple[SelectedTest, ...] = ()
    inputs: dict[str, str] = {}  # digests of the files that it read from the checkout
    imported_tests: tuple[str, ...] = ()  # of the test files that the series adds
    disturbed: bool = False  # Something timed out, could not start or was killed, perhaps by the machine's fault.
    is_suite: bool = False  # Its findings are tests, with ids as in `model.ids`.
    lines_run: LinesRun = LinesRun()
    deselected_tests: tuple[str, ...] = ()  # the series' new test functions of which its settings leave out a case

    def __post_init__(self) -> None:
        if self.check.kind == "pytest":  # The first release stored no `is_suite`.
            force_setattr(self, "is_suite", True)

    @classmethod
    def not_run(cls, check: PlannedCheck, platform: str, reason: str, pending_on: str = "") -> "CheckResult":
        return cls(check, (Finding.not_run(check.name, reason),), platform, pending_on=pending_on)


class ComparedCommits(Struct, frozen=True):
    """The two commits of a run, and the names that they went by, so that a move can be noticed."""

    base: str
    head: str
    base_name: str
    head_name: str
    # Set when they are the base and the head of the backport on this branch.
    branch: str | None = None

    @property
    def notes_owner(self) -> str:
        """The branch whose notes and waivers apply."""
        is_branch = self.head_name.startswith("refs/heads/")
        return self.branch or (self.head_name.removeprefix("refs/heads/") if is_branch else "HEAD")


class SeriesStep(Struct, frozen=True):
    """A pull request or a plain commit of the series, and the tests and checks that it brings to show its effect."""

    cause: Cause
    tests: tuple[str, ...] = ()  # files, or functions where others change the file too
    checks: tuple[str, ...] = ()
    files: tuple[ChangedFile, ...] = ()  # the code that it changes, as far as head still has that
    digest: str = ""  # of its patch
    sources: tuple[str, ...] = ()  # the commits that it was picked from


class Run(Struct, frozen=True):
    """One validation of a head against a base, as it is stored."""

    id: str
    started: str
    subject: ComparedCommits
    configuration: str
    environment: Environment
    planned: tuple[PlannedCheck, ...]
    results: tuple[CheckResult, ...] = ()
    warnings: tuple[str, ...] = ()
    series: tuple[SeriesStep, ...] = ()
    other_environments: tuple[Environment, ...] = ()  # of a merged run's other platforms
    # Those of `warnings` that another run's checks may lift, so that merging must work them out again.
    coverage_warnings: tuple[str, ...] | None = None
    # The share of each step's changed lines that must run. With 0 any will do, and with None none was recorded.
    required_coverage: float | None = None
    trial: bool = False  # Its --config differs from the configuration in force.
    earlier_failures: tuple[CheckResult, ...] = ()  # what earlier runs on the same commits left regressed or failed

    def __post_init__(self) -> None:
        if self.coverage_warnings is None:  # The first release stored them among `warnings` alone.
            stored = tuple(warning for warning in self.warnings if warning.startswith("No check ran"))
            force_setattr(self, "coverage_warnings", stored)

    @property
    def is_partial(self) -> bool:
        """Whether a planned check has no result here, as after --only or --shard until the run is joined."""
        return not {result.check for result in self.results}.issuperset(self.planned)

    @property
    def platforms(self) -> list[str]:
        return list(dict.fromkeys(result.platform for result in self.results)) or [self.environment.platform]

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.results for finding in result.findings]

    @property
    def verdict(self) -> Verdict:
        return overall(self.findings)


def count_verdicts(findings: Iterable[Finding]) -> dict[Verdict, int]:
    counts = Counter(finding.verdict for finding in findings)
    return {verdict: counts[verdict] for verdict in Verdict if counts[verdict]}


def overall(findings: Iterable[Finding]) -> Verdict:
    """Returns the worst verdict among the findings that block, or PASSED if none does."""
    blocking = (finding.verdict for finding in findings if finding.blocks)
    return min(blocking, key=RANK.__getitem__, default=Verdict.PASSED)


def worst_of_each(findings: Iterable[Finding]) -> list[Finding]:
    """Keeps the worst finding for each id of each check."""
    worst: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        key = finding.check, finding.id
        if key not in worst or RANK[finding.verdict] < RANK[worst[key].verdict]:
            worst[key] = finding
    return list(worst.values())
