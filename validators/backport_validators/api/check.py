"""The base class of every kind of check.

A new kind is a module in `checks/` with a subclass of `Check`, and one line in the entry-point group `backport.kinds`
of pyproject.toml; install the project again after you add that line. The subclass's fields are the kind's settings:

    class FileExistsCheck(Check, frozen=True):
        path: str  #: The file that the project must have.

        def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
            found = (context.root / self.path).exists()
            return [Observation(context.name, Outcome.PASSED if found else Outcome.FAILED, f"Looked for {self.path}.")]

A check only says what happened on one side. The engine decides what to run on base, and `verdicts` what it means.
What passes on head is not run on base, unless its observation is `claimed` to prove a fix, as in `CommandCheck`.
Subclass `SuiteCheck` for a test runner, `ServiceCheck` to send requests, `PairedCheck` to time the sides, and
`ChangeCheck` to read what differs between the commits. `ClientCheck` runs a user's command against a server.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from backport_evidence.model.run import Finding, Observation, SeriesStep
from backport_evidence.verdicts.pass_fail import judge
from backport_validators.api.context import CheckContext
from backport_validators.dependencies.declarations import listed_requirements
from backport_validators.services.huggingface import Model
from backport_validators.services.specs import GpuCount
from backport_validators.system.durations import Duration, seconds
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import Platform
from backport_validators.workspace.workspace import Project, Side

Contexts = Callable[[Side], CheckContext]  # A side's worktree is made when its context is first asked for.


class Check(Struct, kw_only=True, frozen=True, rename="kebab"):
    """Every check has these keys. A table `[check.NAME.platform.cuda]` replaces any of its keys on that platform."""

    runs_project_code: ClassVar[bool] = True  # If not, the sides need no `build` for it.
    is_model_check: ClassVar[bool] = False  # If so, a commit that only bumps the version does not run it again.
    reads_descriptions: ClassVar[bool] = False  # `project.descriptions` is filled only if a check does.

    kind: str  #: One of the kinds below. A check named `static` or `compatibility` needs none.
    enabled: bool = True  #: With `false`, the check does not run and is not reported.
    timeout: Duration = "1h"  #: The limit for one process or request: `"90s"`, `"10m"`, `"1h30m"` or seconds.
    env: dict[str, str] = {}  #: Environment variables for this check's processes.
    python: str | None = None  #: The interpreter for this check, in the place of the project's.
    #: These packages are laid over the environment on both sides, such as `["transformers==4.41.2"]`.
    requirements: tuple[str, ...] = ()
    needs: Platform | tuple[Platform, ...] = ()  #: The platforms that can run it. On others it is `not-run`.
    gpus: GpuCount | None = None  #: How many GPUs it needs and is given. By default it sees all that there are.
    cpus: Annotated[int, Meta(ge=1)] = 1  #: How many CPUs `--ray` reserves for it.
    artifacts: tuple[str, ...] = ()  #: Files to keep with the run from each side, such as `["out/**/*.png"]`.
    paths: tuple[str, ...] = ()  #: Runs it only if a changed file matches, as in `["models/", "*.cu"]`. `*` spans `/`.
    blame: bool = True  #: Whether a failure is bisected to the pull request that caused it.

    def __post_init__(self) -> None:
        seconds(self.timeout, "timeout")
        if faults := listed_requirements(self.requirements).faults:
            raise ValueError(f"in `requirements`, {faults[0]}")
        for pattern in (*self.artifacts, *self.paths):
            if not is_project_pattern(pattern):
                raise ValueError(f"'{pattern}' is not a pattern for files in the project, such as 'out/**/*.png'")

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        """Runs everything on one side, or `only` these ids and groups. It may be called again and again.

        An observation about the run as a whole, if there is one, has no group and comes last.
        """
        raise NotImplementedError

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        """Returns the finding for one id. A kind that compares samples calls another judge from `verdicts`."""
        return judge(context.name, base, head)

    def is_affected_by(self, new_commits: Change, project: Project) -> bool:
        """Whether commits on top of an earlier head may change its result there. If not, that is carried over."""
        return bool(new_commits.paths)

    @property
    def platforms(self) -> tuple[Platform, ...]:
        """The platforms that can run it. With none, any machine can."""
        return (self.needs,) if isinstance(self.needs, str) else self.needs

    @property
    def environment(self) -> tuple[str | None, tuple[str, ...]]:
        """What checks must agree in to share worktrees and servers."""
        return self.python, self.requirements

    @property
    def services(self) -> tuple[str, ...]:
        """The servers and pipelines that it uses, by names such as "server edit"."""
        return ()

    @property
    def new_keys(self) -> tuple[str, ...]:
        """The keys that the first release's fingerprints lack. They count only when they are set."""
        return ("python", "requirements")

    @property
    def reads_log(self) -> bool:
        """Whether it reads a service's log, which depends on all that the service was asked before."""
        return False

    @property
    def libraries(self) -> tuple[str, ...]:
        """The modules of the `ml` extra that it imports in our own process."""
        return ()

    @property
    def opaque_command(self) -> str:
        """The user's command, if it has one that may run tests without telling us which."""
        return ""

    def models(self, places: list[Path]) -> tuple[Model, ...]:
        """Returns what it needs from the Hub, apart from the models that the configuration names."""
        return ()


class PairedCheck(Check, frozen=True):
    """A kind that drives both sides itself, in the place of `observe`, and has the machine to itself meanwhile."""

    def measure(self, contexts: Mapping[Side, CheckContext]) -> Finding:
        """Compares the sides. No service is running when it is called, and none may be when it returns."""
        raise NotImplementedError


class ChangeCheck(Check, frozen=True):
    """A kind that compares the two commits itself, in the place of `observe`, and names the cause of each finding."""

    runs_project_code: ClassVar[bool] = False

    def review(self, contexts: Contexts, steps: Sequence[SeriesStep]) -> list[Finding]:
        raise NotImplementedError


def is_project_pattern(pattern: str) -> bool:
    parts = PurePosixPath(pattern).parts
    if not parts or parts[0] == "/" or ".." in parts:
        return False
    return all(part == "**" for part in parts if "**" in part)
