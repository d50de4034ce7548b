"""Samples a command. Every run is a fresh process, so each pair is a round."""

import sys
import time
from typing import NamedTuple

from backport_evidence.model.run import Outcome
from backport_validators.checks.perf.metric_parsing import Results, Sample
from backport_validators.checks.perf.rounds import Round, Sampler, SamplingPlan
from backport_validators.checks.perf.tool_results import read_results
from backport_validators.checks.result_files import ResultFiles
from backport_validators.services.messages import ServiceError
from backport_validators.system.channel import Channel
from backport_validators.system.hardware import MemoryWatch
from backport_validators.system.process import Finished, read_log
from backport_validators.workspace.executor import Launch, SideEnvironment
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Side


class CommandRun(NamedTuple):
    seconds: float
    memory: int  # its peak
    output: str
    results: Results | None


class CommandSampler(Sampler):
    """One timer process starts the commands of both sides, so that they get the same treatment."""

    def __init__(self, plan: SamplingPlan, script: str, results: str | None) -> None:
        super().__init__(plan)
        self._script = script
        self._results = results
        self._metric_names: set[str] = set()  # in the first run's results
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
        """Returns a run's sample and its peak memory."""
        with self.blaming(side):
            run = self.run(side)
            return self.plan.reader.read(run.seconds, run.output, run.results), run.memory

    def run(self, side: Side) -> CommandRun:
        """Runs the command once, or raises ServiceError. Each run of a side writes over the last one's log."""
        if not self._launch.process.running():
            self._channel.close()
            self._start_timer()
        workspace, executor, _ = self.plan.contexts[side]
        log, timeout = self._folder / f"{side}.log", executor.timeout
        log.touch()
        env = {name: executor.with_address(value) for name, value in self._environments[side].added.items()}
        env |= self.jitter() | workspace.line_log.variables
        files = ResultFiles(workspace, self._results) if self._results else None
        script = executor.with_address(self._script)
        self._channel.send({"script": script, "folder": workspace.root, "env": env, "log": log})
        deadline = time.monotonic() + timeout
        while (answer := self._channel.poll(self._launch.process)) is None:
            if time.monotonic() > deadline or not self._launch.process.running():
                ended = self._launch.end()._replace(seconds=timeout, log=log)
                outcome = Outcome.TIMED_OUT if ended.exit_code is None else Outcome.FAILED
                raise ServiceError(outcome, f"The command {ended.ending}.", ended.tail())
        ended = Finished(answer["code"], answer["seconds"], log)
        if ended.exit_code:
            last_line = ended.tail().strip().rpartition("\n")[2]
            message = f"The command {ended.ending}{f': {last_line}' if last_line else '.'}"
            raise ServiceError(Outcome.FAILED, message, ended.tail())
        return CommandRun(ended.seconds, answer["memory"], read_log(log), self._read(files, ended) if files else None)

    def _read(self, files: ResultFiles, ended: Finished) -> Results:
        if not (written := files.written()):
            message = f"The command wrote no {self._results}. Check `run` and `results`."
            raise ServiceError(Outcome.NOT_RUN, message, ended.tail())
        results = read_results(written)
        if self.plan.reader.metrics:
            return results
        if not results.usual_metrics:
            message = f"{self._results} is neither `vllm bench serve`'s nor guidellm's. Name its figures in `metric`."
            raise ServiceError(Outcome.NOT_RUN, message)
        self._metric_names = self._metric_names or set(results.usual_metrics)
        if odd := sorted(self._metric_names ^ set(results.usual_metrics)):
            raise ServiceError(Outcome.NOT_RUN, f"Only some runs report {odd[0]}. Name the figures in `metric`.")
        return results
