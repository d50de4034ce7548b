"""The `perf` kind: whether head is slower than base by more than a bound, and in which stage."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Annotated

from msgspec import Meta, convert
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation
from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import summary
from backport_evidence.verdicts.benchmark import judge_benchmark, judge_failed_runs
from backport_evidence.verdicts.timing import is_settled, judge_timings
from backport_validators.api.check import PairedCheck
from backport_validators.api.context import CheckContext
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
from backport_validators.workspace.workspace import Side

_WALL_TIME = "wall time"


class PerfCheck(ServiceCheck, PairedCheck, frozen=True):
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

    def validate_services(self) -> None:
        if len(self.services) + bool(self.run and self.run.strip()) != 1:
            raise ValueError("it needs one of `run`, `server` and `pipeline`")
        if self.components and not self.pipeline:
            raise ValueError("only a `pipeline` has components; `stages` reads them from a log")
        if self.services:
            super().validate_services()
        elif self.base_request != Request() or self.alternate is not None:
            raise ValueError("`request`, `endpoint` and `alternate` are for a server or a pipeline")

    def measure(self, contexts: Mapping[Side, CheckContext]) -> Finding:
        workspaces = {side: context.workspace for side, context in contexts.items()}
        _, executor, services = contexts["head"]
        for workspace in workspaces.values():
            workspace.start_clean()
            # Earlier checks have compiled more of head than of base.
            workspace.git.run("clean", "-fdxq", "--", ":(glob)**/__pycache__/**")
        name, budget = executor.check, seconds(self.budget)
        executor.progress.started(name, f"base and head for up to {budget:g} s")
        plan = SamplingPlan(workspaces, executor, self._read, self.warm_up, self.max_pairs, budget, time.monotonic())
        rounds: list[Round] = []
        with closing(self._sampler(plan, services)) as sampler:
            try:
                timings = self._sample(sampler, rounds)
                finding = judge_benchmark(
                    name, timings, summary(timings), should_improve=self.proves is not None, max_pairs=self.max_pairs
                )
            except SideError as fault:
                finding = _judge_fault(name, fault, sampler, sum(round.size for round in rounds))
        executor.join_repeats()
        for workspace in workspaces.values():
            executor.collect(workspace, self.artifacts)
        return finding

    def _metrics(self) -> dict[str, Metric]:
        if isinstance(self.metric, str):
            return {"metric": Metric(self.metric)}
        if self.metric.keys() & {"pattern", "json"}:
            return {"metric": convert(self.metric, Metric)}
        return {name: Metric(each) if isinstance(each, str) else each for name, each in self.metric.items()}

    def _sampler(self, plan: SamplingPlan, services: ServicePool) -> Sampler:
        if not self.services:
            return CommandSampler(plan, self.run or "")
        metrics = self._metrics().values()
        reads_log = bool(self.stages or self.after or any(each.pattern for each in metrics))
        timed = TimingOptions(self.components, reads_log)
        return ServiceSampler(plan, services, self.services[0], self.base_request, timed, self.alternate)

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
            plan.executor.progress.advanced(round(spent), round(plan.budget))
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


def _ratio(allowed: Percentage | None) -> float | None:
    return None if allowed is None else 1 + fraction(allowed)


def _judge_fault(check: str, fault: SideError, sampler: Sampler, good_pairs: int) -> Finding:
    """Judges a failed run, which is never a sample. If it was the first, the other side is tried as well."""
    faults = [fault]
    if not good_pairs:
        try:
            sampler.try_alone("base" if fault.side == "head" else "head")
        except SideError as other:
            faults.append(other)
    errors = {fault.side: fault.error for fault in faults}
    failures: dict[str, Observation] = {
        side: Observation(check, error.outcome, str(error), error.output) for side, error in errors.items()
    }
    return judge_failed_runs(check, failures, good_pairs)
