"""Samples a command. Every run is a fresh process, so each pair is a round."""

import sys
import time

from backport_evidence.model.run import Outcome
from backport_validators.checks.perf.rounds import (
    HOST_MEMORY,
    RawSample,
    Round,
    Sample,
    Sampler,
    SamplingPlan,
    blaming,
    in_random_order,
    jitter,
)
from backport_validators.services.messages import ServiceError
from backport_validators.system.channel import Channel
from backport_validators.system.hardware import MemoryWatch
from backport_validators.system.process import Finished, read_log
from backport_validators.workspace.executor import Launch, SideEnvironment
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Side


class CommandSampler(Sampler):
    def __init__(self, plan: SamplingPlan, script: str) -> None:
        super().__init__(plan)
        self._script = script
        self._environments = {side: SideEnvironment(each, plan.executor.env) for side, each in plan.workspaces.items()}
        self._warm = False
        self._start_timer()

    def round(self, most_pairs: int) -> Round:
        first = not self._warm
        for _ in range(self.plan.warm_up if first else 0):
            for side in in_random_order():
                self.try_alone(side)
        self._warm = True
        runs = {side: self._run(side) for side in in_random_order()}
        if first:
            self._verify_imports()
        samples = {side: [sample] for side, (sample, _) in runs.items()}
        return Round(samples, {side: {HOST_MEMORY: memory} for side, (_, memory) in runs.items()})

    def try_alone(self, side: Side) -> None:
        """Only here is the device's memory watched, because asking for it disturbs the timing."""
        if not self._launch.process.running():
            self._channel.close()
            self._start_timer()
        workspace = self.plan.workspaces[side]
        watch = MemoryWatch(workspace.project.hardware, self.plan.executor.env)
        watch.start()
        try:
            self._run(side)
        finally:
            watch.stop()
        self.plan.executor.note_memory(workspace, watch.peak)

    def close(self) -> None:
        self._channel.close()
        self._launch.process.wait(1)
        self._launch.end()
        self._verify_imports()

    def _start_timer(self) -> None:
        executor, head = self.plan.executor, self.plan.workspaces["head"]
        self._channel = Channel()
        self._folder = executor.new_folder(head)
        with self._channel.far_end() as descriptor:
            command = [sys.executable, "-I", "-S", str(INJECTED / "command_timer.py"), str(descriptor)]
            self._launch = Launch(
                executor, head, command, self._folder, shown=self._script, env={}, pass_fds=[descriptor], label="both"
            )

    def _verify_imports(self) -> None:
        for environment in self._environments.values():
            environment.verify_imports(self.plan.executor)

    def _run(self, side: Side) -> tuple[Sample, int]:
        """Each run of a side writes over the last one's log."""
        log, timeout = self._folder / f"{side}.log", self.plan.executor.timeout
        log.touch()
        env, root = self._environments[side].added | jitter(), self.plan.workspaces[side].root
        self._channel.send({"script": self._script, "folder": root, "env": env, "log": log})
        deadline = time.monotonic() + timeout
        with blaming(side):
            while (answer := self._channel.poll(self._launch.process)) is None:
                if time.monotonic() > deadline or not self._launch.process.running():
                    ended = self._launch.end()._replace(seconds=timeout, log=log)
                    outcome = Outcome.TIMED_OUT if ended.exit_code is None else Outcome.FAILED
                    raise ServiceError(outcome, f"The command {ended.ending}.", ended.tail())
            if answer["code"]:
                ended = Finished(answer["code"], answer["seconds"], log)
                last_line = ended.tail().strip().rpartition("\n")[2]
                message = f"The command {ended.ending}{f': {last_line}' if last_line else '.'}"
                raise ServiceError(Outcome.FAILED, message, ended.tail())
            return self.plan.read(RawSample(answer["seconds"], read_log(log))), answer["memory"]
