"""Asks one check's probe on either side, and takes base's answers from the cache where it can."""

from collections.abc import Callable, Collection, Sequence
from typing import cast

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_validators.api.check import Check, Probe, Replayer
from backport_validators.engine.base_cache import BaseCache
from backport_validators.services.pool import ServicePool
from backport_validators.system.process import KILLED
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.import_guard import CannotCompareError
from backport_validators.workspace.workspace import Side
from backport_validators.workspace.worktrees import Sides

Seen = dict[str, Observation]
_CUT_SHORT = (Outcome.TIMED_OUT, Outcome.UNAVAILABLE)
FAILING = (Outcome.FAILED, *_CUT_SHORT)


class SideRunner:
    def __init__(
        self, check: Check, sides: Sides, resources: ServicePool, journal: Executor, cache: BaseCache | None = None
    ) -> None:
        self.check = check
        self.sides = sides
        self.resources = resources
        self.journal = journal
        self.obstacles: dict[Side, Finding] = {}
        self.cache = cache
        self.reads_log = check.reads_log
        self.disturbed = False

    def observe(
        self, side: Side, only: Collection[str] | None, head_files: Collection[str] = (), *, artifacts: bool = False
    ) -> Seen:
        """`head_files` are laid over the side first."""
        if only is not None and not only:
            return {}
        # What "everything" means to a check that selects tests depends on head.
        lasting = (only is not None or not self.check.reruns) and not (artifacts and self.check.artifacts)
        question = ["observe", only] if lasting else None
        return self._ask(side, lambda probe: probe.observe(only), question, head_files, artifacts)

    def replay(self, side: Side, steps: Sequence[str], head_files: Collection[str] = (), *, again: bool = True) -> Seen:
        """With `again`, the point is to see it happen once more, so no cache will do."""
        question = None if again else ["replay", steps]
        return self._ask(side, lambda probe: cast(Replayer, probe).replay(steps), question, head_files) if steps else {}

    def measure(self) -> list[Finding]:
        try:
            return self.check.measure(self.sides, self.journal, self.resources)
        except CannotCompareError as error:
            return [self._obstacle(self.journal.check, "The sides", error)]

    def _ask(
        self,
        side: Side,
        ask: Callable[[Probe], list[Observation]],
        question: object,
        head_files: Collection[str],
        artifacts: bool = False,
    ) -> Seen:
        if side in self.obstacles:
            return {}
        check, journal = self.check, self.journal
        cache = self.cache if side == "base" and question and check.runs_project_code else None
        entry = cache.entry(question, head_files) if cache else None
        if entry and (kept := entry.load()) is not None:
            journal.remarks.append("Results of base came from the cache.")
            return {each.id: each for each in kept}
        started = len(journal.executions)
        try:
            runs_code = check.runs_project_code
            workspace = self.sides.runnable_workspace(side, journal) if runs_code else self.sides.workspace(side)
            with (
                workspace.with_files_of(self.sides.final_head, head_files),
                check.open(workspace, journal, self.resources) as probe,
            ):
                observations = ask(probe)
                journal.collect(workspace, check.artifacts if artifacts else ())
        except CannotCompareError as error:
            self.obstacles[side] = self._obstacle(f"({side})", side.capitalize(), error)
            return {}
        killed = any(each.exit_code in KILLED for each in journal.executions[started:])
        self.disturbed |= killed or any(each.outcome in _CUT_SHORT for each in observations)
        self.reads_log |= any(each.reads_log for each in observations)
        if entry and not killed:
            entry.save(observations)
        return {each.id: each for each in observations}

    def _obstacle(self, name: str, what: str, error: CannotCompareError) -> Finding:
        reason, _, output = str(error).partition("\n")
        return Finding(self.journal.check, name, Verdict.NOT_RUN, f"{what} cannot be compared. {reason}", output)


def counterpart(observation: Observation, other: Seen) -> Observation | None:
    """The same test on the other side, or else what kept it from running there."""
    if observation.id in other:
        return other[observation.id]
    holder = other.get(observation.group or "")
    if holder and holder.outcome is not Outcome.PASSED:
        return holder
    whole = next(reversed(other.values()), None)
    return whole if whole and whole.group is None and whole.outcome in FAILING else None


def outcome_of(test_id: str, seen: Seen) -> Outcome | None:
    return seen[test_id].outcome if test_id in seen else None
