"""Runs one check on either side, and takes base's results from the cache where it can."""

import logging
import random
from collections.abc import Callable, Collection, Sequence

from backport_evidence.model.run import Finding, Observation, Outcome, SeriesStep
from backport_validators.api.check import ChangeCheck, Check, PairedCheck
from backport_validators.api.context import CheckContext
from backport_validators.api.suite import SuiteCheck
from backport_validators.engine.base_cache import BaseCache
from backport_validators.services.pool import ServicePool
from backport_validators.system.process import KILLED
from backport_validators.workspace.budget import BUDGET, MORE_TIME, OutOfTimeError
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.import_guard import CannotCompareError
from backport_validators.workspace.workspace import Side
from backport_validators.workspace.worktrees import Sides

Observations = dict[str, Observation]  # by id, in the order reported
_CUT_SHORT = (Outcome.TIMED_OUT, Outcome.UNAVAILABLE)
FAILING = (Outcome.FAILED, *_CUT_SHORT)
_log = logging.getLogger(__name__)


class SideRunner:
    """The engine's only way to call a check's code on a side."""

    def __init__(
        self, check: Check, sides: Sides, services: ServicePool, executor: Executor, cache: BaseCache | None = None
    ) -> None:
        self.check = check
        self.suite = check if isinstance(check, SuiteCheck) else None
        self.name = executor.check
        self.sides = sides
        self.services = services
        self.executor = executor
        self.cache = cache
        self.obstacles: dict[Side, Finding] = {}  # why a side cannot be run at all
        self.reads_log = check.reads_log
        self.head_is_closed = False  # Head's servers have ended, and are too costly to start again.
        self.disturbed = False  # Something timed out, could not start or was killed.
        self.ran_change: set[str] = set()  # the tests that were seen to run changed code when they failed

    def context(self, side: Side) -> CheckContext:
        """Raises CannotCompareError if the check runs the project's code and the side cannot be built."""
        if self.check.runs_project_code:
            return CheckContext(self.sides.runnable_workspace(side, self.executor), self.executor, self.services)
        return CheckContext(self.sides.workspace(side), self.executor, self.services)

    def observe(
        self, side: Side, only: Collection[str] | None, head_files: Collection[str] = (), *, artifacts: bool = False
    ) -> Observations:
        """Runs everything, or `only` these ids and groups, with `head_files` laid over the side."""
        if only is not None and not only:
            return {}
        # What "everything" means to a suite depends on head, and the cache holds no artifacts.
        cacheable = (only is not None or not self.suite) and not (artifacts and self.check.artifacts)
        asked = ["observe", only] if cacheable else None
        return self._run(side, lambda context: self.check.observe(context, only), asked, head_files, artifacts)

    def replay(
        self, side: Side, steps: Sequence[str], head_files: Collection[str] = (), *, use_cache: bool = False
    ) -> Observations:
        """Runs a suite's tests in exactly this order."""
        suite = self.suite
        if not steps or not suite:
            return {}
        asked = ["replay", steps] if use_cache else None
        return self._run(side, lambda context: suite.replay(context, steps), asked, head_files)

    def confirm_on_base(self, steps: Sequence[str]) -> Observations:
        """Runs a suite's tests on base a second time, so the cache must not answer with the first."""
        suite = self.suite
        if not steps or not suite:
            return {}
        return self._run("base", lambda context: suite.replay(context, steps), ["confirm", steps], ())

    def collect_on_base(self, files: Sequence[str]) -> Observations:
        suite = self.suite
        if not files or not suite:
            return {}
        return self._run("base", lambda context: suite.collect(context, files), ["collect", files], ())

    def observe_old_tests(self, only: Collection[str], base_files: Collection[str]) -> Observations:
        """Runs these groups on head, with `base_files` as they are on base."""
        if not only or "head" in self.obstacles:
            return {}
        with self.context("head").workspace.with_files_of(self.sides.project.change.base.commit, base_files, "base"):
            return self.observe("head", only)

    def measure(self) -> Finding:
        """Lets a paired check drive both sides."""
        assert isinstance(self.check, PairedCheck)
        # Even the order in which the worktrees are made should favour neither side.
        sides: list[Side] = random.sample(["base", "head"], 2)
        try:
            self.executor.budget.require_time()
            return self.check.measure({side: self.context(side) for side in sides})
        except CannotCompareError as error:
            return self._cannot_compare(self.name, "The sides", error)

    def compare_by_itself(self, steps: Sequence[SeriesStep]) -> list[Finding]:
        """Returns the findings of a kind that does not `observe`."""
        return self.check.review(self.context, steps) if isinstance(self.check, ChangeCheck) else [self.measure()]

    def judge(self, base: Observation | None, head: Observation) -> Finding:
        return self.check.judge(self.head_context, base, head)

    @property
    def head_context(self) -> CheckContext:
        """A context for judging, which never builds the side."""
        return CheckContext(self.sides.workspace("head"), self.executor, self.services)

    def _run(
        self,
        side: Side,
        observe: Callable[[CheckContext], list[Observation]],
        asked: object,
        head_files: Collection[str],
        artifacts: bool = False,
    ) -> Observations:
        """Calls `observe` on a side. `asked` describes the call to the cache, or is None to keep it out of that."""
        if side in self.obstacles:
            return {}
        if side == "head" and self.head_is_closed:
            self.executor.remarks.append("No test was run again on head, since its server starts only once.")
            return {}
        cache = self.cache if asked and side == "base" and self.check.runs_project_code else None
        key = cache.key(asked, head_files) if cache else ""
        if cache and (cached := cache.load(key)) is not None:
            _log.debug("%s: base ran the same before, under the same conditions, so the cache answers", self.name)
            self.executor.remarks.append("Results of base came from the cache.")
            return {observation.id: observation for observation in cached}
        first_execution = len(self.executor.executions)
        try:
            context = self.context(side)
            workspace = context.workspace
            with workspace.with_files_of(self.sides.final_head, head_files), workspace.line_log.recording():
                observations = observe(context)
                self.executor.collect(workspace, self.check.artifacts if artifacts else ())
        except CannotCompareError as error:
            self.obstacles[side] = self._cannot_compare(f"({side})", side.capitalize(), error)
            return {}
        failed = (observation.id for observation in observations if observation.outcome is Outcome.FAILED)
        self.ran_change.update(id for id in failed if workspace.line_log.lines_of([id]))
        killed = any(execution.exit_code in KILLED for execution in self.executor.executions[first_execution:])
        self.disturbed |= killed or any(observation.outcome in _CUT_SHORT for observation in observations)
        self.reads_log |= any(observation.reads_log for observation in observations)
        if cache and not killed:
            cache.save(key, observations)
        return {observation.id: observation for observation in observations}

    def _cannot_compare(self, id: str, subject: str, error: CannotCompareError) -> Finding:
        if isinstance(error, OutOfTimeError):
            return Finding.not_run(self.name, f"The budget ran out before the check had ended. {MORE_TIME}", id=BUDGET)
        reason, _, output = str(error).partition("\n")
        return Finding.not_run(self.name, f"{subject} cannot be compared. {reason}", id=id, output=output)


def counterpart(observation: Observation, other: Observations) -> Observation | None:
    """Returns the same test on the other side, or else the file or the whole run that kept it from running there."""
    if observation.id in other:
        return other[observation.id]
    group = other.get(observation.group or "")
    if group and group.outcome is not Outcome.PASSED:
        return group
    whole = next(reversed(other.values()), None)
    return whole if whole and whole.group is None and whole.outcome in FAILING else None


def outcome_of(test_id: str, observations: Observations) -> Outcome | None:
    return observations[test_id].outcome if test_id in observations else None
