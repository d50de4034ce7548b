"""What a kind of check must provide."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, NamedTuple, Protocol

from msgspec import Meta, Struct

from backport_evidence.model.run import Finding, Observation, SelectedTest
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.services.huggingface import Model
from backport_validators.services.pool import ServicePool
from backport_validators.services.specs import GpuCount
from backport_validators.system.durations import Duration, seconds
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import Platform
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.workspace import Project, Workspace
from backport_validators.workspace.worktrees import Sides

INTERRUPTED = "interrupted"  # in a check's folder: what it had written when an earlier run was cut short


class Probe(Protocol):
    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        """Runs everything, or only these ids and groups. It may be called again and again.

        An observation about the run as a whole, if there is one, has no group and comes last.
        """


class Replayer(Probe, Protocol):
    def replay(self, steps: Sequence[str]) -> list[Observation]:
        """Runs just these tests, in this order and in one process. A group among them is only loaded."""


class SeriesTests(NamedTuple):
    """The tests that the series itself touches."""

    written: frozenset[str] = frozenset()  # groups on head that it adds or changes
    replaced: frozenset[str] = frozenset()  # groups on base that it changes or removes
    files: frozenset[str] = frozenset()  # what must be laid over base to run `written` there
    exposed: frozenset[str] = frozenset()  # groups on base that its settings may leave out


class Check(Struct, kw_only=True, frozen=True, rename="kebab"):
    """A kind is a subclass, named in the entry-point group `backport.kinds`. Its fields are its settings."""

    runs_project_code: ClassVar[bool] = True
    reruns: ClassVar[bool] = False  # Its tests may be flaky or depend on each other, and its probe is a Replayer.
    divisible: ClassVar[bool] = False  # Each shard runs a share of it.
    runs_alone: ClassVar[bool] = False  # It has `measure` in the place of a probe, and the machine to itself.

    kind: str
    enabled: bool = True
    timeout: Duration = "1h"
    env: dict[str, str] = {}
    needs: Platform | tuple[Platform, ...] = ()
    gpus: GpuCount | None = None
    cpus: Annotated[int, Meta(ge=1)] = 1
    artifacts: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    blame: bool = True

    def __post_init__(self) -> None:
        seconds(self.timeout, "timeout")
        for pattern in (*self.artifacts, *self.paths):
            parts = PurePosixPath(pattern).parts
            if not parts or parts[0] == "/" or ".." in parts or any("**" in part != "**" for part in parts):
                raise ValueError(f"'{pattern}' is not a pattern for files in the project, such as 'out/**/*.png'")

    @property
    def timeout_seconds(self) -> float:
        return seconds(self.timeout)

    @property
    def platforms(self) -> tuple[Platform, ...]:
        """Any one of these will do. With none, so will any machine."""
        return (self.needs,) if isinstance(self.needs, str) else self.needs

    @property
    def targets(self) -> tuple[str, ...]:
        return ()

    @property
    def reads_log(self) -> bool:
        """What a target logs depends on what it was asked before."""
        return False

    @property
    def libraries(self) -> tuple[str, ...]:
        """The modules of the `ml` extra that it imports in our own process."""
        return ()

    def models(self, places: list[Path]) -> tuple[Model, ...]:
        """What it needs from the Hub, apart from the models that the configuration names."""
        return ()

    def open(self, workspace: Workspace, journal: Executor, resources: ServicePool) -> AbstractContextManager[Probe]:
        raise NotImplementedError

    def measure(self, sides: Sides, journal: Executor, resources: ServicePool) -> list[Finding]:
        """Drives both sides. No target is running when it is called, and none may be when it returns."""
        raise NotImplementedError

    def judge(self, journal: Executor, base: Observation | None, head: Observation) -> Finding:
        return judge(journal.check, base, head)

    def series_tests(self, project: Project) -> SeriesTests:
        return SeriesTests()

    def selection(self, project: Project) -> tuple[SelectedTest, ...]:
        """The test files that the change makes it run."""
        return ()

    def first_groups(self, project: Project) -> list[str]:
        """Of a long check, the few that run first. Such a check tells what it knows before it has ended."""
        return []

    def is_reached(self, follow_up: Change, project: Project) -> bool:
        """Whether commits on top of an earlier head may change what it found there."""
        return bool(follow_up.paths)

    def excuses(self, test_id: str) -> bool:
        """Whether a failure of this test is in quarantine."""
        return False

    def reviewed(self, journal: Executor, findings: list[Finding], project: Project) -> list[Finding]:
        """The last word on its findings, once they are all known."""
        return findings
