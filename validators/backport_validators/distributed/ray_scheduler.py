"""Asks Ray for the CPUs and GPUs that each group of checks declares, and collects the bundles."""

import io
import logging
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any, NamedTuple

from backport_evidence.errors import ExternalError, RefusedError
from backport_evidence.model.run import CheckResult, PlannedCheck
from backport_evidence.storage.bundle import Bundle
from backport_evidence.text import count
from backport_validators.api.check import Check, PairedCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.distributed.ray_task import RayTask, run_task
from backport_validators.engine.schedule import chosen_checks, groups_of
from backport_validators.system.hardware import Platform
from backport_validators.workspace.executor import Progress

try:
    import ray
except ImportError as error:
    hint = "Install backport with its `ray` extra, here and on each node."
    raise RefusedError("--ray needs Ray.", hint=hint) from error

_RESOURCES: dict[Platform, str] = {"cuda": "GPU", "npu": "NPU"}
_RETRIES = 2
_PATIENCE = 5.0  # between looks at whether a node that fits is still alive


class _Demand(NamedTuple):
    """What a group of checks asks of one node."""

    planned: Sequence[PlannedCheck]
    cpus: float
    gpus: int
    whole_node: bool
    resource: str  # Ray's name for the accelerators

    @property
    def checks(self) -> list[str]:
        return [check.name for check in self.planned]

    @property
    def devices(self) -> dict[str, Any]:
        """The options of `ray.remote` that ask for its accelerators."""
        return {"num_gpus": self.gpus} if self.resource == "GPU" else {"resources": {self.resource: self.gpus}}

    def __str__(self) -> str:
        cpus = "1 CPU" if self.cpus == 1 else f"{self.cpus:g} CPUs"
        return f"{cpus} and {count(self.gpus, self.resource)}" if self.gpus else cpus


class RayResults(NamedTuple):
    bundles: list[Bundle]
    lost: list[CheckResult]  # the checks that did not run


def run_on_ray(address: str, task: RayTask, only: Collection[str], progress: Progress) -> RayResults:
    outcome = RayResults([], [])
    # Ray prints its own news, such as a node's death, where our results go.
    with redirect_stdout(sys.stderr), _connected(address):
        shipped = ray.put(task)
        demands = _demands(task.loaded, only)
        _run_batch([demand for demand in demands if not demand.whole_node], shipped, outcome, progress)
        # A check that runs alone waits for the others, which may share its machine though not its node.
        for demand in demands:
            if demand.whole_node:
                _run_batch([demand], shipped, outcome, progress)
    return outcome


@contextmanager
def _connected(address: str) -> Iterator[None]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        hint = "Check --ray with `ray status`."
        raise ExternalError(f"Ray at {address} cannot be reached: {error}", hint=hint) from error
    try:
        yield
    finally:
        ray.shutdown()


def _demands(loaded: LoadedConfig, only: Collection[str]) -> list[_Demand]:
    """Returns what each group needs. One that asks for no GPU gets none, and so runs with the CPU's settings."""
    configs = {platform: loaded.on(platform).config for platform in ("cpu", *_RESOURCES)}
    # Of the two kinds of accelerator, one that the cluster has is tried first.
    present = [platform for platform, resource in _RESOURCES.items() if any(node.get(resource) for node in _nodes())]
    order: list[Platform] = list(dict.fromkeys([*present, "cpu", *_RESOURCES]))
    checks = chosen_checks(
        {name: check for key in reversed(order) for name, check in configs[key].checks.items()},
        configs["cpu"].with_implied(only),
    )
    demands = []
    for group in groups_of(checks):
        possible = [platform for platform in order if configs[platform].checks.keys() >= set(group)] or order
        platform = next((each for each in possible if _suits(each, configs[each].checks, group)), possible[0])
        config = configs[platform]
        own = [config.checks[name] for name in group if name in config.checks]
        served = sum(config.services[name].gpus or 0 for name in {name for check in own for name in check.services})
        needs_one = any(check.platforms and "cpu" not in check.platforms for check in own)
        gpus = max(served, 1 if needs_one else 0, *(check.gpus or 0 for check in own))
        accelerator: Platform = "npu" if platform == "npu" else "cuda"
        planned = [check for check in loaded.on(accelerator if gpus else "cpu").plan() if check.name in group]
        cpus, alone = max(check.cpus for check in own), isinstance(own[0], PairedCheck)
        demands.append(_Demand(planned, cpus, gpus, alone, _RESOURCES[accelerator]))
    return [demand for demand in demands if demand.planned]


def _suits(platform: Platform, checks: Mapping[str, Check], group: Collection[str]) -> bool:
    """Whether the group's `needs` allow it. Ray does not tell the makers of GPUs apart, so `cuda` stands for all."""
    kinds = {"cuda", "rocm", "xpu"} if platform == "cuda" else {platform}
    return all(not check.platforms or kinds & set(check.platforms) for name, check in checks.items() if name in group)


def _run_batch(batch: Sequence[_Demand], shipped: Any, outcome: RayResults, progress: Progress) -> None:
    running: dict[Any, _Demand] = {}

    def lose(demand: _Demand, reason: str) -> None:
        progress.announce(f"{', '.join(demand.checks)} will not run. {reason}")
        outcome.lost.extend(CheckResult.not_run(check, check.platform, reason) for check in demand.planned)

    for demand in batch:
        sizes = _fitting_sizes(demand)
        if not sizes:
            lose(demand, f"No node has {demand}.")
            continue
        demand = demand._replace(cpus=min(sizes)) if demand.whole_node else demand
        # A process serves one call, so that none inherits another's variables or devices.
        task = ray.remote(num_cpus=demand.cpus, max_retries=_RETRIES, max_calls=1, **demand.devices)(run_task)
        running[task.remote(shipped, demand.checks, demand.gpus > 0)] = demand
        progress.started(", ".join(demand.checks), f"Ray, with {demand}")
    try:
        while running:
            ready, _ = ray.wait(list(running), timeout=_PATIENCE)
            for call in ready:
                demand = running.pop(call)
                try:
                    outcome.bundles.append(Bundle(f"The result of {demand.checks[0]}", io.BytesIO(ray.get(call))))
                except ray.exceptions.RayError as error:
                    lose(demand, str(getattr(error, "cause", error)).strip().partition("\n")[0])
                    continue
                for result in outcome.bundles[-1].record.run.results:
                    progress.finished(result)
            if not ready:
                for call in [call for call, demand in running.items() if not _fitting_sizes(demand)]:
                    ray.cancel(call)
                    lose(running[call], f"The last node with {running.pop(call)} is gone.")
    finally:
        for call in running:
            ray.cancel(call)  # This raises KeyboardInterrupt there, which ends the check's processes.
        if running:
            ray.wait(list(running), num_returns=len(running), timeout=_PATIENCE * 3)


def _nodes() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def _fitting_sizes(demand: _Demand) -> list[float]:
    """Returns the number of CPUs of each node that could meet the demand."""
    equipped = (node for node in _nodes() if node.get(demand.resource, 0) >= demand.gpus)
    return [node["CPU"] for node in equipped if node.get("CPU", 0) >= demand.cpus]
