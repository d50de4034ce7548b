"""The settings of the `perf` kind, and its loop: sample, judge, and stop when the answer is clear."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Annotated

from msgspec import Meta, convert
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation
from backport_evidence.model.timing import Timing
from backport_evidence.reports.timing_summary import summary
from backport_evidence.verdicts.measurements.few_rounds import KERNEL_NOISE, ROUNDS_TO_CHECK_NOISE, WALL_NOISE
from backport_evidence.verdicts.measurements.leaks import with_leaks
from backport_evidence.verdicts.measurements.timing import is_settled, judge_benchmark, judge_failed_runs, judge_timings
from backport_validators.api.check import PairedCheck
from backport_validators.api.client import require_address
from backport_validators.api.context import CheckContext
from backport_validators.checks.perf.client_sampler import ClientSampler
from backport_validators.checks.perf.command_sampler import CommandSampler
from backport_validators.checks.perf.load_metrics import with_bound
from backport_validators.checks.perf.load_sampler import LoadSampler
from backport_validators.checks.perf.metric_parsing import WALL_TIME, Metric, SampleReader
from backport_validators.checks.perf.rounds import LoadError, Rounds, Sampler, SamplingPlan, SideError
from backport_validators.checks.perf.service_sampler import ServiceSampler
from backport_validators.checks.perf.tool_results import is_rate
from backport_validators.checks.result_files import require_results_pattern
from backport_validators.checks.serving.base import ServiceCheck
from backport_validators.config.convert import Percentage, fraction, require_pattern
from backport_validators.services.base import TimingOptions
from backport_validators.services.messages import Request, ServiceError
from backport_validators.system.durations import Duration, seconds
from backport_validators.workspace.workspace import Side

_log = logging.getLogger(__name__)


class PerfCheck(ServiceCheck, PairedCheck, frozen=True):
    """Times base and head in pairs, until it is clear whether head is too slow or, with `proves`, is faster."""

    #: This shell command is timed, in a fresh process each time. Beside `server`, it gets `{url}` and `{port}`.
    run: str | None = None
    #: The JSON file that `run` writes, or a pattern. Those of `vllm bench serve` and guidellm need no `metric`.
    results: str | None = None
    #: A pattern, a table for one metric, or several by name. Without it, wall time is judged.
    metric: str | dict[str, str | Metric] = {}
    #: The two groups of this pattern give each stage's name and time, in the output or the log.
    stages: str | None = None
    components: tuple[str, ...] = ()  #: Instead of `stages`, hooks time these modules or methods of a pipeline.
    after: str | None = None  #: Only what follows the last match of this pattern is read, such as after a warm-up.
    #: With `[1, 8, 64]`, throughput and latency are judged under the load of so many clients, and so are leaks.
    concurrency: tuple[Annotated[int, Meta(gt=0, le=4096)], ...] = ()
    max_slowdown: Percentage = "5%"  #: This bounds each metric, and each stage's added time as a part of the total.
    max_stage_slowdown: dict[str, Percentage] = {}  #: These bound single stages, as in `{ vae = "50%" }`.
    #: This bounds peak memory, which is otherwise only shown. A server or pipeline is then tested for leaks too.
    max_memory_growth: Percentage | None = None
    budget: Duration = "10m"  #: Sampling stops after this long, with starts and warm-up. The first round always runs.
    max_pairs: Annotated[int, Meta(gt=0)] = 5000  #: Sampling stops after this many pairs, too.
    warm_up: Annotated[int, Meta(ge=0)] = 1  #: This many runs are discarded on each side, or after each start.
    #: With `true`, the two services take turns. By default they do if they would have to share a GPU.
    alternate: bool | None = None
    #: Each side is started at most this often to be timed, and `budget` then counts only sampling. With 1, how much two
    #: processes differ is assumed instead of measured.
    starts: Annotated[int, Meta(gt=0)] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        seconds(self.budget, "budget")
        fraction(self.max_slowdown, "max-slowdown")
        for bound in self.max_stage_slowdown.values():
            fraction(bound, "max-stage-slowdown")
        if self.max_memory_growth is not None:
            fraction(self.max_memory_growth, "max-memory-growth")
        if self.stages is not None:
            require_pattern(self.stages, "stages", groups=2)
        if self.after is not None:
            require_pattern(self.after, "after")
        if WALL_TIME in self._metrics():
            raise ValueError(f"'{WALL_TIME}' is always measured, so give the metric another name")
        if self.stages and self.components:
            raise ValueError("stages come either from the log, by `stages`, or from hooks, by `components`")
        if self.max_stage_slowdown and not (self.stages or self.components):
            raise ValueError("max-stage-slowdown needs `stages` or `components`")

    @property
    def new_keys(self) -> tuple[str, ...]:
        return (*super().new_keys, "results", "starts", "concurrency")

    def validate_services(self) -> None:
        if self.results is not None:
            require_results_pattern(self.results, "bench.json")
            if not self.run:
                raise ValueError("`results` is what `run` writes, so it needs `run`")
        if self.concurrency and (not self.server or self.run):
            raise ValueError("`concurrency` is for a `server` and its `request`")
        if self.run and self.server and not (self.pipeline or self.components or self.base_request != Request()):
            require_address(self, self.run)
            return
        if len(self.services) != (0 if self.run and self.run.strip() else 1):
            raise ValueError("it needs one of `run`, `server` and `pipeline`")
        if self.starts and not self.services:
            raise ValueError("`starts` is for a server or a pipeline; a command starts afresh for every run")
        if self.concurrency and (self.metric or self.stages or self.after):
            raise ValueError("`concurrency` has metrics of its own, so give `metric` and `stages` another check")
        if self.components and not self.pipeline:
            raise ValueError("only a `pipeline` has components; `stages` reads them from a log")
        if self.services:
            super().validate_services()
        elif self.base_request != Request() or self.alternate is not None:
            raise ValueError("`request`, `endpoint` and `alternate` are for a server or a pipeline")

    def measure(self, contexts: Mapping[Side, CheckContext]) -> Finding:
        for context in contexts.values():
            context.workspace.start_clean()
            # Earlier checks have compiled more of head than of base.
            context.workspace.git.run("clean", "-fdxq", "--", ":(glob)**/__pycache__/**")
        name, executor, budget = contexts["head"].name, contexts["head"].executor, seconds(self.budget)
        executor.progress.started(name, f"base and head for up to {budget:g} s")
        reader, rounds = SampleReader(self._metrics(), self.stages, self.after), Rounds()
        plan = SamplingPlan(contexts, reader, self.warm_up, self.max_pairs, budget, time.monotonic())
        plan = plan._replace(starts=self.starts, kernel_time=not (self.metric or self.run or self.concurrency))
        plan = plan._replace(soaks=bool(self.concurrency) or self.max_memory_growth is not None)
        line_log = contexts["head"].workspace.line_log
        with closing(self._sampler(plan)) as sampler:
            try:
                timings = self._sample(sampler, rounds)
                proves = self.proves is not None
                limit = self._limit(len(timings[0].pairs))
                finding = judge_benchmark(name, timings, summary(timings), limit, should_improve=proves)
                finding = with_leaks(finding, *(sampler.memory_curves.get(side, {}) for side in ("base", "head")))
                if finding.passed and any(file.statements for file in line_log.files):
                    with line_log.recording():  # Recording would slow a timed run.
                        sampler.try_alone("head")
            except SideError as fault:
                _log.debug("%s: sampling stops, since a run of %s failed", name, fault.side)
                finding = _judge_fault(name, fault, sampler, len(rounds.samples("base")))
        executor.join_repeats()
        for context in contexts.values():
            executor.collect(context.workspace, self.artifacts)
        return finding

    def _metrics(self) -> dict[str, Metric]:
        if isinstance(self.metric, str):
            return {"metric": Metric(self.metric)}
        if self.metric.keys() & {"pattern", "json"}:
            return {"metric": convert(self.metric, Metric)}
        return {name: Metric(value) if isinstance(value, str) else value for name, value in self.metric.items()}

    def _sampler(self, plan: SamplingPlan) -> Sampler:
        if not self.services:
            return CommandSampler(plan, self.run or "", self.results)
        if self.run:
            return ClientSampler(CommandSampler(plan, self.run, self.results), self.services[0], self.alternate)
        reads_log = bool(self.stages or self.after or any(metric.pattern for metric in self._metrics().values()))
        timed = TimingOptions(self.components, reads_log)
        if self.concurrency:
            levels = self.concurrency
            return LoadSampler(plan, self.services[0], self.base_request, timed, self.alternate, levels=levels)
        return ServiceSampler(plan, self.services[0], self.base_request, timed, self.alternate)

    def _sample(self, sampler: Sampler, rounds: Rounds) -> tuple[Timing, ...]:
        """Adds rounds until the verdict is settled or another would not fit, and returns the judged timings."""
        pairs, next_look = 0, 1
        while True:
            rounds.append(sampler.take_round(self.max_pairs - pairs))
            pairs += len(rounds[-1].samples["base"])
            plan = sampler.plan
            spent = plan.budget - plan.seconds_left
            sampler.head.executor.progress.advanced(round(spent), round(plan.budget))
            no_more = len(rounds) >= self.starts if self.starts else spent / len(rounds) > plan.seconds_left
            last = pairs >= self.max_pairs or no_more
            # Judging takes longer as the pairs grow, so it is done less often.
            if last or len(rounds) >= next_look:
                next_look = len(rounds) + 1 + len(rounds) // 16
                timings = judge_timings(self._with_process_noise(list(self._bounded_timings(rounds))))
                too_soon = len(rounds) < ROUNDS_TO_CHECK_NOISE and any(timing.process_noise for timing in timings)
                if last or (not too_soon and is_settled(timings, should_improve=self.proves is not None)):
                    reason = f"it reached `{self._limit(pairs)}`" if last else "the verdict is settled"
                    _log.debug("%s: sampling stops after %d pairs, since %s", sampler.head.name, pairs, reason)
                    return timings

    def _limit(self, pairs: int) -> str:
        """Returns the setting that ends the sampling, if the verdict does not."""
        return "max-pairs" if pairs >= self.max_pairs else "starts" if self.starts else "budget"

    def _with_process_noise(self, timings: list[Timing]) -> list[Timing]:
        """Assumes how much processes differ where starts are dear: on an accelerator, or if `starts` limits them."""
        if not self.starts and not any(timing.kernel for timing in timings):
            return timings
        noise = {True: KERNEL_NOISE, False: WALL_NOISE}
        return [each if each.role == "memory" else replace(each, process_noise=noise[each.kernel]) for each in timings]

    def _bounded_timings(self, rounds: Rounds) -> Iterator[Timing]:
        metrics = self._metrics()
        for timing in rounds.metric_timings():
            if metric := metrics.get(timing.name):
                bound = _ratio(metric.max_slowdown or self.max_slowdown)
                is_higher = metric.better == "higher" or bool(self.results and is_rate(metric.json or ""))
                yield replace(timing, bound=bound, higher_is_better=is_higher)
            elif self.results:
                judged = replace(timing, bound=_ratio(self.max_slowdown), higher_is_better=is_rate(timing.name))
                yield timing if timing.name == WALL_TIME else judged
            else:  # Our own metrics are judged only if none is configured.
                yield timing if metrics else with_bound(timing, 1 + fraction(self.max_slowdown))
        stages = list(rounds.stage_timings([*self.components, *self.max_stage_slowdown]))
        if self.stages and not stages:
            stages.append(Timing(f"a line like '{self.stages}'", "s", (), missing="on base and on head"))
        for stage in stages:
            bound = _ratio(self.max_stage_slowdown.get(stage.name))
            yield replace(stage, role="stage", bound=bound, share_bound=fraction(self.max_slowdown))
        for timing in rounds.kernel_timings():
            if timing.role == "stage":
                bound, name = _ratio(self.max_stage_slowdown.get(timing.name)), f"{timing.name} kernel time"
                yield replace(timing, name=name, bound=bound, share_bound=fraction(self.max_slowdown))
            else:
                yield replace(timing, bound=_ratio(self.max_slowdown))
        for timing in rounds.memory_timings():
            yield replace(timing, bound=_ratio(self.max_memory_growth))


def _ratio(allowed: Percentage | None) -> float | None:
    return None if allowed is None else 1 + fraction(allowed)


def _judge_fault(check: str, fault: SideError, sampler: Sampler, good_pairs: int) -> Finding:
    """Judges a failed run, which is never a sample. If it was the first, the other side is tried as well."""
    errors: dict[str, ServiceError] = {fault.side: fault.error}
    if isinstance(fault.error, LoadError):  # Load may bring out a failure only now and then.
        good_pairs = 0
    if not good_pairs:
        try:
            sampler.try_alone("base" if fault.side == "head" else "head")
        except SideError as other:
            errors[other.side] = other.error
    failures = {side: Observation(check, error.outcome, str(error), error.output) for side, error in errors.items()}
    under_load = all(isinstance(error, LoadError) for error in errors.values())
    return judge_failed_runs(check, failures, good_pairs, under_load=under_load)
