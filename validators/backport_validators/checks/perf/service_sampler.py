"""Samples a server or a pipeline. Each round starts both sides afresh, together or one after the other."""

import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count

from backport_evidence.model.run import Outcome
from backport_validators.checks.perf.rounds import (
    DEVICE_MEMORY,
    HOST_MEMORY,
    RawSample,
    Round,
    Sample,
    Sampler,
    SamplingPlan,
    SideError,
    blaming,
    in_random_order,
    jitter,
)
from backport_validators.checks.serving.base import not_accepted, observed
from backport_validators.services.base import Call, Service, TimingOptions
from backport_validators.services.messages import Request, ServiceError
from backport_validators.services.pool import ServicePool
from backport_validators.workspace.workspace import Side

# The interval narrows with the number of rounds, much more than with their length.
_ROUNDS_IN_BUDGET = 12
_ROUNDS_IN_MAX_PAIRS = 50


class _CrowdedError(Exception):
    """A target did not start, or did not warm up, beside its twin."""


class ServiceSampler(Sampler):
    def __init__(
        self,
        plan: SamplingPlan,
        services: ServicePool,
        name: str,
        request: Request,
        timed: TimingOptions,
        alternate: bool | None,
    ) -> None:
        super().__init__(plan)
        self._services, self._name, self._request = services, name, request
        hardware, gpus = plan.workspaces["head"].project.hardware, services.gpus_of(name)
        self._gpus = gpus or 0
        self._share_devices = hardware.platform != "cpu" and (gpus is None or 2 * gpus > len(hardware.ids))
        self._alternate = self._share_devices if alternate is None else alternate
        self._replies = plan.executor.new_folder(plan.workspaces["head"])
        self._call = Call(plan.executor, self._replies / "reply", services.locate, timed)
        self._numbers = count()

    def round(self, most_pairs: int) -> Round:
        most_pairs = min(most_pairs, max(self.plan.max_pairs // _ROUNDS_IN_MAX_PAIRS, 1))
        if not self._alternate:
            try:
                return self._block(in_random_order(), most_pairs)
            except _CrowdedError as error:
                self.plan.executor.remarks.append(f"The sides did not run together: {error}")
                self._alternate = True
        first, second = in_random_order()
        leading = self._block([first], most_pairs)
        following = self._block([second], len(leading.samples[first]), exactly=True)
        self.plan.executor.remarks.append("Base and head took turns: only one of them was running at a time.")
        return Round(leading.samples | following.samples, leading.memory | following.memory)

    def try_alone(self, side: Side) -> None:
        self._block([side], 1)

    def close(self) -> None:
        shutil.rmtree(self._replies)

    def _block(self, sides: Sequence[Side], pairs: int, *, exactly: bool = False) -> Round:
        began = time.monotonic()
        samples: dict[Side, list[Sample]] = {side: [] for side in sides}
        with self._warm_targets(sides) as targets:
            deadline = time.monotonic() + self._seconds_to_sample(time.monotonic() - began, len(sides))
            for _ in range(pairs):
                for side in (each for each in in_random_order() if each in targets):
                    with blaming(side):
                        samples[side].append(self.plan.read(self._send(targets[side])))
                if not exactly and time.monotonic() > deadline:
                    break
            return Round(samples, {side: self._finish(side, target, len(sides)) for side, target in targets.items()})

    def _seconds_to_sample(self, start_up: float, sides: int) -> float:
        """As long as it took to start, and longer as rounds go by, so that the starts stay few."""
        room = min(self.plan.budget / _ROUNDS_IN_BUDGET, self.plan.seconds_left) * sides / 2 - start_up
        return min(start_up * (1 + next(self._numbers) / _ROUNDS_IN_BUDGET), room)

    @contextmanager
    def _warm_targets(self, sides: Sequence[Side]) -> Iterator[dict[Side, Service]]:
        """Who starts first gets the first devices, so a slower device is no side's for good."""
        targets: dict[Side, Service] = {}
        with ExitStack() as stack:
            try:
                for side in sides:
                    workspace, taken = self.plan.workspaces[side], len(targets) * self._gpus
                    with blaming(side):
                        fresh = self._services.start_fresh(self._name, workspace, self.plan.executor, taken, jitter())
                        targets[side] = stack.enter_context(fresh)
                for side in (each for _ in range(self.plan.warm_up) for each in in_random_order() if each in targets):
                    with blaming(side):
                        self._send(targets[side])
            except SideError as fault:
                if len(sides) > 1 and targets and fault.error.outcome is not Outcome.TIMED_OUT:
                    raise _CrowdedError(fault.error) from fault
                raise
            yield targets

    def _send(self, target: Service) -> RawSample:
        try:
            reply = target.send(self._request, self._call)
        except ServiceError as error:
            if error.outcome is Outcome.UNAVAILABLE:  # A component is not there, which is not the same as a failure.
                raise ServiceError(Outcome.NOT_RUN, str(error)) from error
            raise
        if problems := not_accepted(reply):
            raise ServiceError(Outcome.FAILED, problems[0].text, observed(reply, problems, "").output)
        return RawSample(reply.measured["seconds"], reply.log, reply.document, reply.measured.get("stages", {}))

    def _finish(self, side: Side, target: Service, running: int) -> dict[str, int]:
        """Returns its peak memory."""
        target.launch.verify_imports(self.plan.executor)
        # A server's figure is that of its devices, which would count its twin too.
        mixed = running > 1 and self._share_devices and self._name.startswith("server")
        on_device = None if mixed else target.peak_memory
        self.plan.executor.note_memory(self.plan.workspaces[side], on_device)
        return {HOST_MEMORY: target.launch.process.peak_memory(), DEVICE_MEMORY: on_device or 0}
