"""The `perf` kind: whether head is slower than base by more than a bound, and in which stage."""

import time
from collections.abc import Sequence
from contextlib import closing
from typing import Annotated, ClassVar

from msgspec import Meta, convert
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Outcome, Verdict
from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import summary
from backport_evidence.verdicts.timing import is_settled, is_too_coarse, judge_timings, overall_verdict
from backport_validators.checks.perf.command_sampler import CommandSampler
from backport_validators.checks.perf.metric_parsing import (
    Metric,
    Percentage,
    Reading,
    fraction,
    read_metric,
    read_stages,
    text_after,
)
from backport_validators.checks.perf.rounds import (
    RawSample,
    Round,
    Sample,
    Sampler,
    SamplingPlan,
    SideError,
    in_random_order,
    memory_timings,
    metric_timings,
    stage_timings,
)
from backport_validators.checks.perf.service_sampler import ServiceSampler
from backport_validators.checks.serving.base import ServiceCheck, require_pattern
from backport_validators.services.base import TimingOptions
from backport_validators.services.messages import Request
from backport_validators.services.pool import ServicePool
from backport_validators.system.durations import Duration, seconds
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.worktrees import Sides

_WALL_TIME = "wall time"


class PerfCheck(ServiceCheck, frozen=True):
    runs_alone: ClassVar[bool] = True

    run: str | None = None
    metric: str | dict[str, str | Metric] = {}
    stages: str | None = None
    components: tuple[str, ...] = ()
    after: str | None = None
    max_slowdown: Percentage = "5%"
    max_stage_slowdown: dict[str, Percentage] = {}
    max_memory_growth: Percentage | None = None
    budget: Duration = "10m"
    max_pairs: Annotated[int, Meta(gt=0)] = 5000
    warm_up: Annotated[int, Meta(ge=0)] = 1
    alternate: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds(self.budget, "budget")
        fraction(self.max_slowdown, "max-slowdown")
        for bound in self.max_stage_slowdown.values():
            fraction(bound, "max-stage-slowdown")
        if self.max_memory_growth is not None:
            fraction(self.max_memory_growth, "max-memory-growth")
        for key, pattern, groups in (("stages", self.stages, 2), ("after", self.after, 0)):
            if pattern is not None:
                require_pattern(pattern, key, groups)
        if _WALL_TIME in self._metrics():
            raise ValueError(f"'{_WALL_TIME}' is always measured, so give the metric another name")
        if self.stages and self.components:
            raise ValueError("stages come either from the log, by `stages`, or from hooks, by `components`")
        if self.max_stage_slowdown and not (self.stages or self.components):
            raise ValueError("max-stage-slowdown needs `stages` or `components`")

    def check_targets(self) -> None:
        if len(self.targets) + bool(self.run and self.run.strip()) != 1:
            raise ValueError("it needs one of `run`, `server` and `pipeline`")
        if self.components and not self.pipeline:
            raise ValueError("only a `pipeline` has components; `stages` reads them from a log")
        if self.targets:
            super().check_targets()
        elif self.base_request != Request() or self.alternate is not None:
            raise ValueError("`request`, `endpoint` and `alternate` are for a server or a pipeline")

    def measure(self, sides: Sides, journal: Executor, resources: ServicePool) -> list[Finding]:
        workspaces = {side: sides.runnable_workspace(side, journal) for side in in_random_order()}
        for workspace in workspaces.values():
            workspace.start_clean()
            # Earlier checks have compiled more of head than of base.
            workspace.git.run("clean", "-fdxq", "--", ":(glob)**/__pycache__/**")
        budget = seconds(self.budget)
        journal.progress.started(journal.check, f"base and head for up to {budget:g} s")
        plan = SamplingPlan(workspaces, journal, self._read, self.warm_up, self.max_pairs, budget, time.monotonic())
        rounds: list[Round] = []
        with closing(self._sampler(plan, resources)) as sampler:
            try:
                finding = self._finding(journal.check, self._sample(sampler, rounds))
            except SideError as fault:
                finding = _failure(journal.check, fault, sampler, sum(each.size for each in rounds))
        journal.join_repeats()
        for workspace in workspaces.values():
            journal.collect(workspace, self.artifacts)
        return [finding]

    def _metrics(self) -> dict[str, Metric]:
        if isinstance(self.metric, str):
            return {"metric": Metric(self.metric)}
        if self.metric.keys() & {"pattern", "json"}:
            return {"metric": convert(self.metric, Metric)}
        return {name: Metric(each) if isinstance(each, str) else each for name, each in self.metric.items()}

    def _sampler(self, plan: SamplingPlan, resources: ServicePool) -> Sampler:
        if not self.targets:
            return CommandSampler(plan, self.run or "")
        metrics = self._metrics().values()
        reads_log = bool(self.stages or self.after or any(each.pattern for each in metrics))
        timed = TimingOptions(self.components, reads_log)
        return ServiceSampler(plan, resources, self.targets[0], self.base_request, timed, self.alternate)

    def _read(self, result: RawSample) -> Sample:
        text = text_after(self.after, result.text)
        metrics = {name: read_metric(name, each, text, result.document) for name, each in self._metrics().items()}
        hooked = {name: Reading(value) for name, value in result.stages.items()}
        stages = read_stages(self.stages, text) if self.stages else hooked
        return Sample(metrics | {_WALL_TIME: Reading(result.seconds)}, stages)

    def _sample(self, sampler: Sampler, rounds: list[Round]) -> tuple[Timing, ...]:
        """Until the matter is settled, or another round would not fit."""
        plan, pairs, next_look = sampler.plan, 0, 1
        while True:
            rounds.append(sampler.round(self.max_pairs - pairs))
            pairs += rounds[-1].size
            spent = plan.budget - plan.seconds_left
            plan.journal.progress.advanced(round(spent), round(plan.budget))
            last = pairs >= self.max_pairs or spent / len(rounds) > plan.seconds_left
            # Judging takes longer as the pairs grow, so it is done less often.
            if last or len(rounds) >= next_look:
                next_look = len(rounds) + 1 + len(rounds) // 16
                timings = judge_timings(self._timings(rounds))
                if last or is_settled(timings, should_improve=self.proves is not None):
                    return timings

    def _timings(self, rounds: Sequence[Round]) -> list[Timing]:
        metrics, timings = self._metrics(), []
        for each in metric_timings(rounds):
            metric = metrics.get(each.name)
            allowed = (metric.max_slowdown or self.max_slowdown) if metric else None if metrics else self.max_slowdown
            higher = metric is not None and metric.better == "higher"
            timings.append(replace(each, bound=_ratio(allowed), higher_is_better=higher))
        stages = stage_timings(rounds, [*self.components, *self.max_stage_slowdown])
        if self.stages and not stages:
            stages.append(Timing(f"a line like '{self.stages}'", "s", (), missing="on base and on head"))
        for each in stages:
            bound = _ratio(self.max_stage_slowdown.get(each.name))
            timings.append(replace(each, role="stage", bound=bound, share_bound=fraction(self.max_slowdown)))
        return timings + [replace(each, bound=_ratio(self.max_memory_growth)) for each in memory_timings(rounds)]

    def _finding(self, check: str, timings: tuple[Timing, ...]) -> Finding:
        verdict, detail = overall_verdict(timings, should_improve=self.proves is not None), summary(timings)
        if verdict in (Verdict.FAILED, Verdict.INCONCLUSIVE) and self.proves is not None:
            detail += " The series should make it faster, and that is not shown."
        if verdict is Verdict.INCONCLUSIVE:
            detail += f" It stopped at `{'max-pairs' if len(timings[0].pairs) >= self.max_pairs else 'budget'}`."
        coarse = not verdict.blocks and any(map(is_too_coarse, timings))
        return Finding(check, check, verdict, detail, warning=coarse, timings=timings)


def _ratio(allowed: Percentage | None) -> float | None:
    return None if allowed is None else 1 + fraction(allowed)


def _failure(check: str, fault: SideError, sampler: Sampler, pairs: int) -> Finding:
    """A run that fails is never a sample, however fast it was."""

    def finding(verdict: Verdict, detail: str) -> Finding:
        return Finding(check, check, verdict, detail, fault.error.output)

    if pairs:
        return finding(Verdict.INCONCLUSIVE, f"On {fault.side}, after {pairs} good runs: {fault.error}")
    try:
        sampler.try_alone("base" if fault.side == "head" else "head")
    except SideError as other:
        if str(other.error) == str(fault.error):
            return finding(Verdict.NOT_RUN, f"On both sides: {fault.error}")
        both = sorted((fault, other), key=lambda each: each.side)
        return finding(Verdict.NOT_RUN, " ".join(f"On {each.side}: {each.error}" for each in both))
    broke = fault.side == "head" and fault.error.outcome is not Outcome.NOT_RUN
    return finding(Verdict.REGRESSED if broke else Verdict.NOT_RUN, f"On {fault.side} only: {fault.error}")
