"""Samples a server or a pipeline. Each round starts both sides afresh, together or one after the other."""

import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count

from backport_evidence.model.run import Outcome
from backport_evidence.verdicts.measurements.few_rounds import FEWEST_REPEATS
from backport_evidence.verdicts.stream_ends import StreamEnd, common_end, shortfall
from backport_validators.checks.perf.load_metrics import stream_readings
from backport_validators.checks.perf.metric_parsing import Sample
from backport_validators.checks.perf.rounds import Round, Sampler, SamplingPlan, SideError
from backport_validators.services.base import Call, Service, TimingOptions
from backport_validators.services.messages import Reply, Request, ServiceError
from backport_validators.services.observer import Observer
from backport_validators.services.soak import soak
from backport_validators.services.specs import PipelineSpec
from backport_validators.system.durations import seconds as in_seconds
from backport_validators.workspace.workspace import Side

# More calls narrow the interval only until the difference between processes is what remains.
_ROUNDS_IN_BUDGET = 12
_ROUNDS_IN_MAX_PAIRS = 50
_LEAST_SAMPLING = 1 / 3  # of the time that it took to start
_ENOUGH_PAIRS = 100
_FEWEST_PROFILED = 8
_PROFILED_PLATFORMS = ("cuda", "rocm", "xpu")
_SOAK_SECONDS, _LEAST_SOAK_LIMIT = 2, 30  # while memory is level, and while it grows


class _CrowdedError(Exception):
    """A service did not start, or did not warm up, beside its twin."""


class ServiceSampler(Sampler):
    def __init__(
        self, plan: SamplingPlan, name: str, request: Request, timed: TimingOptions, alternate: bool | None
    ) -> None:
        super().__init__(plan)
        self._name = name
        self._request = request
        hardware, gpus = self.head.project.hardware, self.head.services.gpus_of(name)
        self._share_devices = hardware.platform != "cpu" and (gpus is None or 2 * gpus > len(hardware.ids))
        self._alternate = self._share_devices if alternate is None else alternate
        self._replies = self.head.new_folder()
        self._call = Call(self.head.executor, self._replies / "reply", self.head.services.locate, timed)
        self._numbers = count()
        # With fewer, the starts that are allowed would be spent without any interval.
        self._fewest_pairs = 1 + math.ceil(FEWEST_REPEATS / plan.starts) if plan.starts else 1
        self._profiled: set[Side] = set()  # the sides that are known to have kernels to time
        # A pipeline times its own kernels. A server's processes must be asked, which only an accelerator is worth.
        self._observes = plan.kernel_time and name.startswith("server") and hardware.platform in _PROFILED_PLATFORMS
        self._observers: dict[Side, Observer] = {}
        self._stream_ends: dict[Side, StreamEnd] = {"base": None, "head": None}

    def take_round(self, most_pairs: int) -> Round:
        share = self.plan.max_pairs // _ROUNDS_IN_MAX_PAIRS
        if self.plan.starts:
            share = max(share, min(self.plan.max_pairs // self.plan.starts, _ENOUGH_PAIRS))
        round = self._sample_both(min(most_pairs, max(share, 1)))
        # A stream that stops early would look fast.
        if text := shortfall(self._stream_ends["head"], self._stream_ends["base"]):
            raise SideError("head", ServiceError(Outcome.FAILED, text))
        return round

    def _sample_both(self, most_pairs: int) -> Round:
        if not self._alternate:
            try:
                return self._sample(self.shuffled(), most_pairs)
            except _CrowdedError as error:
                self.head.remark(f"The sides did not run together: {error}")
                self._alternate = True
        first, second = self.shuffled()
        leading = self._sample([first], most_pairs)
        following = self._sample([second], len(leading.samples[first]), exactly=True)
        self.head.remark("Base and head took turns: only one of them was running at a time.")
        kernels = {**leading.kernels, **following.kernels}
        return Round(leading.samples | following.samples, leading.memory | following.memory, kernels=kernels)

    def try_alone(self, side: Side) -> None:
        self._sample([side], 1)

    def close(self) -> None:
        shutil.rmtree(self._replies)

    def _sample(self, sides: Sequence[Side], pairs: int, *, exactly: bool = False) -> Round:
        """Starts these sides together, and asks each as many times as `pairs`, or fewer if time is short."""
        began, round = time.monotonic(), Round({side: [] for side in sides}, {})
        with self._start_and_warm_up(sides) as services:
            ready, deadline = time.monotonic(), 0.0
            for _ in range(pairs):
                for side in self.shuffled(sides):
                    with self.blaming(side):
                        reply = self._send(services[side])
                        self._stream_ends[side] = common_end([self._stream_ends[side], reply.stream_end])
                        round.samples[side].append(self._read(side, services[side], reply))
                        has_kernels = (
                            self._observers[side].sees_torch if self._observes else reply.measured.get("has_kernels")
                        )
                        if self.plan.kernel_time and has_kernels:
                            self._profiled.add(side)
                deadline = deadline or ready + self._seconds_to_sample(ready - began, len(sides))
                if not exactly and len(round.samples[sides[0]]) >= self._fewest_pairs and time.monotonic() > deadline:
                    break
            round.memory.update({side: self._finish(side, services[side], len(sides)) for side in sides})
            self._soak_once(services)
            # These come last, because the profiler leaves a process slower and larger.
            return round._replace(kernels=self._profile(services, len(round.samples[sides[0]])))

    def _profile(self, services: dict[Side, Service], timed_calls: int) -> dict[Side, list[dict[str, float]]]:
        """Takes kernel time in calls of its own, and in fewer of them, since it varies less than wall time."""
        kernels: dict[Side, list[dict[str, float]]] = {side: [] for side in self._profiled & services.keys()}
        call = self._call._replace(timed=self._call.timed and self._call.timed._replace(profiled=True))
        for _ in range(min(timed_calls, max(timed_calls // 2, _FEWEST_PROFILED))):
            for side in self.shuffled(kernels):
                with self.blaming(side):
                    send = partial(self._send, services[side], call)
                    measured = (self._observers[side].time_kernels(send) if self._observes else send()).measured
                kernels[side].append(measured.get("kernels", {}))
                if not kernels[side][-1].get(""):
                    reason = measured.get("profiler_fault", "it saw no kernel")
                    self.head.remark(f"torch's profiler gave no kernel time for a call on {side}: {reason}.")
        return kernels

    def _seconds_to_sample(self, start_up: float, sides: int) -> float:
        """Returns how long to take wall time for: about as long as it took to start, and longer as rounds go by."""
        if self.plan.starts:
            return self.plan.budget / self.plan.starts * sides / 2 / (2 if self._profiled else 1)
        least = min(start_up * _LEAST_SAMPLING, self.plan.seconds_left * sides / 2)
        if self._profiled:  # Few calls show a process's kernel time, and they need time as well.
            return least
        room = min(self.plan.budget / _ROUNDS_IN_BUDGET, self.plan.seconds_left) * sides / 2 - start_up
        return max(min(start_up * (1 + next(self._numbers) / _ROUNDS_IN_BUDGET), room), least)

    @contextmanager
    def _start_and_warm_up(self, sides: Sequence[Side]) -> Iterator[dict[Side, Service]]:
        """Gives the first devices to the side that starts first, so that a slower device is not always one side's."""
        services: dict[Side, Service] = {}
        spec = self.head.services.spec_of(self._name)
        # Servers may measure the free memory or pick ports as they start, so only pipelines load at the same time.
        wait = len(sides) == 1 or not isinstance(spec, PipelineSpec)
        with ExitStack() as stack:
            try:
                for side in sides:
                    workspace, executor, pool = self.plan.contexts[side]
                    env = dict(self.jitter())
                    if self._observes:
                        self._observers[side] = Observer(workspace.root.parent)
                        env |= self._observers[side].variables
                    fresh = pool.start_fresh(self._name, workspace, executor, services.values(), env, wait=wait)
                    with self.blaming(side):
                        services[side] = stack.enter_context(fresh)
                for side in () if wait else sides:
                    with self.blaming(side):
                        services[side].start(in_seconds(spec.ready_timeout))
                for side in (side for _ in range(self.plan.warm_up) for side in self.shuffled(sides)):
                    with self.blaming(side):
                        self._send(services[side])
            except SideError as fault:
                if len(sides) > 1 and services and fault.error.outcome is not Outcome.TIMED_OUT:
                    raise _CrowdedError(fault.error) from fault
                raise
            yield services

    def _send(self, service: Service, call: Call | None = None) -> Reply:
        try:
            reply = service.send(self._request, call or self._call)
        except ServiceError as error:
            if error.outcome is Outcome.UNAVAILABLE:  # A component is not there, which is not the same as a failure.
                raise ServiceError(Outcome.NOT_RUN, str(error)) from error
            raise
        if problems := reply.acceptance_problems():
            raise ServiceError(Outcome.FAILED, problems[0].text, reply.observation(problems).output)
        return reply

    def _read(self, side: Side, service: Service, reply: Reply) -> Sample:
        seconds, stages = reply.measured["seconds"], reply.measured.get("stages", {})
        sample = self.plan.reader.read(seconds, reply.log, reply.document, stages)
        return sample._replace(metrics=sample.metrics | stream_readings(reply.token_times))

    def _soak_once(self, services: dict[Side, Service]) -> None:
        """Reads how memory grows in each side's first process. That is not taken from the budget for timing."""
        began, longest = time.monotonic(), max(self.plan.budget / 2, _LEAST_SOAK_LIMIT)
        for side in (side for side in services if self.plan.soaks and side not in self.memory_curves):
            with self.blaming(side):
                send = partial(self._send_for_soak, side, services[side])
                self.memory_curves[side] = soak(services[side], send, _SOAK_SECONDS, longest)
        self.plan = self.plan._replace(started=self.plan.started + time.monotonic() - began)

    def _send_for_soak(self, side: Side, service: Service) -> int:
        self._send(service)
        return 1

    def _finish(self, side: Side, service: Service, running: int) -> tuple[int, int]:
        """Verifies a service's imports, and returns its peak memory on the host and on the device."""
        service.launch.environment.verify_imports(self.head.executor)
        # A server's figure is that of its devices, which would count its twin too.
        mixed = running > 1 and self._share_devices and self._name.startswith("server")
        on_device = None if mixed else service.peak_memory
        self.head.executor.note_memory(self.plan.contexts[side].workspace, on_device)
        return service.launch.process.peak_memory(), on_device or 0
