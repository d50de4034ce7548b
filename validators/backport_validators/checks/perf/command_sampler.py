"""Samples a command. Every run is a fresh process, so each pair is a round."""

import sys
import time

from backport_evidence.model.run import Outcome
from backport_validators.checks.perf.metric_parsing import Sample
from backport_validators.checks.perf.rounds import Round, Sampler, SamplingPlan
from backport_validators.services.messages import ServiceError
from backport_validators.system.channel import Channel
from backport_validators.system.hardware import MemoryWatch
from backport_validators.system.process import Finished, read_log
from backport_validators.workspace.executor import Launch, SideEnvironment
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Side


class CommandSampler(Sampler):
    """One timer process starts the commands of both sides, so that they get the same treatment."""

    def __init__(self, plan: SamplingPlan, script: str) -> None:
        super().__init__(plan)
        self._script = script
        env = self.head.executor.env
        self._environments = {
            side: SideEnvironment(context.workspace, env, shell=True) for side, context in plan.contexts.items()
        }
        self._warm = False
        self._start_timer()

    def take_round(self, most_pairs: int) -> Round:
        first = not self._warm
        for _ in range(self.plan.warm_up if first else 0):
            for side in self.shuffled():
                self.try_alone(side)
        self._warm = True
        round = Round({}, {})
        for side in self.shuffled():
            sample, memory = self._run(side)
            round.samples[side], round.memory[side] = [sample], (memory, 0)
        if first:
            self._verify_imports()
        return round

    def try_alone(self, side: Side) -> None:
        """Runs a side once, and watches the device's memory. A timed run cannot, since that would disturb it."""
        if not self._launch.process.running():
            self._channel.close()
            self._start_timer()
        watch = MemoryWatch(self.head.project.hardware, self.head.executor.env)
        watch.start()
        try:
            self._run(side)
        finally:
            watch.stop()
        self.head.executor.note_memory(self.plan.contexts[side].workspace, watch.peak)

    def close(self) -> None:
        self._channel.close()
        self._launch.process.wait(1)
        self._launch.end()
        self._verify_imports()

    def _start_timer(self) -> None:
        head, executor, _ = self.head
        self._channel = Channel()
        self._folder = self.head.new_folder()
        with self._channel.far_end() as descriptor:
            command = [sys.executable, "-I", "-S", str(INJECTED / "command_timer.py"), str(descriptor)]
            self._launch = Launch(
                executor, head, command, self._folder, shown=self._script, env={}, pass_fds=[descriptor], label="both"
            )

    def _verify_imports(self) -> None:
        for environment in self._environments.values():
            environment.verify_imports(self.head.executor)

    def _run(self, side: Side) -> tuple[Sample, int]:
        """Returns a run's sample and its peak memory. Each run of a side writes over the last one's log."""
        log, timeout = self._folder / f"{side}.log", self.head.executor.timeout
        log.touch()
        env = self._environments[side].added | self.jitter() | self.plan.contexts[side].workspace.line_log.variables
        self._channel.send({"script": self._script, "folder": self.plan.contexts[side].root, "env": env, "log": log})
        deadline = time.monotonic() + timeout
        with self.blaming(side):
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
            return self.plan.reader.read(answer["seconds"], read_log(log)), answer["memory"]
