"""Observes the torch modules that one request runs, in every process of a service.

`injected/site/backport_module_switch.py` is the other end. Each process that has torch holds the lock `PID.lock`, and
appends its facts about order N to `PID.N`.
"""

import fcntl
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from backport_evidence import text
from backport_evidence.model.cost import Cost, Count
from backport_evidence.model.modules import Encoding, ModuleRun, ModuleSample
from backport_validators.services.messages import Reply

Counting = Literal["", "alone", "with lines"]  # Recording the changed lines may raise the peak of memory.
_PATIENCE = 20.0  # for a process to follow an order


class _Fact(NamedTuple):
    kind: str
    module: str
    value: Any


class Observer:
    def __init__(self, parent: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        self._numbers = count(1)
        self.variables = {"BACKPORT_MODULES": str(self._folder)}  # for the service's processes

    def observe(
        self, send: Callable[[], Reply], component: str = "", repeats: int = 0, *, counting: Counting = ""
    ) -> tuple[Reply, ModuleSample]:
        """Returns the reply of `send`, and what ran meanwhile. Without any module, the sample's gaps say why.

        In a pipeline, the `component` at that path gets the path as its name, and each of its calls with tokens is
        repeated `repeats` times for timing. With `counting`, the sample has a count of the operations too.
        """
        reply, processes, silent = self._follow(send, component=component, repeats=repeats, counting=counting)
        modules = _modules(processes)
        gaps = _gaps([fact for facts in processes for fact in facts], modules)
        if silent:
            gaps.append(f"Of the processes with torch, {len(silent)} did not answer in {_PATIENCE:g} s.")
        if not processes:
            gaps.append("No Python process of it has imported torch, or it runs out of reach, as in a container.")
        elif not modules:
            gaps.insert(0, "No torch module was seen to run for this request.")
        return reply, ModuleSample(modules, tuple(gaps), _count(processes))

    @property
    def sees_torch(self) -> bool:
        return any(map(_is_held, self._folder.glob("*.lock")))

    def time_kernels(self, send: Callable[[], Reply]) -> Reply:
        """Returns the reply of `send`, with the kernel time of all the processes among its `measured`."""
        reply, processes, silent = self._follow(send, kernels=True)
        facts = [fact for own in processes for fact in own]
        faults = [fact.value for fact in facts if fact.kind == "fault"] + ["a process did not answer"] * len(silent)
        seconds = sum(fact.value for fact in facts if fact.kind == "kernels")
        found = {"profiler_fault": faults[0]} if faults else {"kernels": {"": seconds}}
        return replace(reply, measured={**reply.measured, **found})

    def _follow(self, send: Callable[[], Reply], **settings: Any) -> tuple[Reply, list[list[_Fact]], set[Path]]:
        """Has every process follow an order during `send`. Returns each one's facts, and those that did not answer."""
        number, order, draft = next(self._numbers), self._folder / "order.json", self._folder / "draft"
        draft.write_text(json.dumps({"number": number, **settings}))
        draft.replace(order)
        try:
            silent = self._wait_for("on", number, set())
            reply = send()
        finally:
            order.unlink()
        silent |= self._wait_for("off", number, silent)
        return reply, [_read(file) for file in self._folder.glob(f"*.{number}")], silent

    def _wait_for(self, answer: str, number: int, given_up: set[Path]) -> set[Path]:
        """Waits until every living process has given that answer, and returns those that have not."""

        def is_awaited(lock: Path) -> bool:
            kinds = {fact.kind for fact in _read(lock.with_suffix(f".{number}"))}
            # One that imports torch after the request has nothing to switch off.
            return answer not in kinds and (answer == "on" or "on" in kinds) and _is_held(lock)

        deadline = time.monotonic() + _PATIENCE
        while awaited := set(filter(is_awaited, set(self._folder.glob("*.lock")) - given_up)):
            if time.monotonic() > deadline:
                break
            time.sleep(0.01)
        return awaited


def _is_held(lock: Path) -> bool:
    with lock.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def _read(file: Path) -> list[_Fact]:
    # The last piece is empty, or a line that is still being written.
    return [_Fact(*json.loads(line)) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []


def _modules(processes: list[list[_Fact]]) -> tuple[ModuleRun, ...]:
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    # The ranks of a parallel model make the same calls, which count once.
    calls: dict[str, dict[tuple[tuple[int, int], ...], list[Encoding]]] = defaultdict(dict)
    for facts in processes:
        own: dict[str, list[Encoding]] = defaultdict(list)
        for kind, module, value in facts:
            if kind == "tokens":
                own[module].append(Encoding(*value))
            elif kind != "cost":
                values[kind, module].add(value)
        for module, encodings in own.items():
            calls[module][tuple((call.real, call.padded) for call in encodings)] = encodings
    return tuple(
        ModuleRun(
            name,
            min(values["class", name], default=""),
            tuple(sorted(values["compute", name] or values["returns", name])),
            tuple(sorted(values["parameters", name])),
            tuple(sorted(values["dtype", name])),
            tuple(call for lengths in sorted(calls[name]) for call in calls[name][lengths]),
            bool(values["compiled", name]),
        )
        for name in sorted(name for kind, name in values if kind == "ran")
    )


def _count(processes: list[list[_Fact]]) -> Count:
    components, uncounted = defaultdict[str, list[Cost]](list), defaultdict[str, list[Cost]](list)
    for _, component, (operation, counts) in (fact for facts in processes for fact in facts if fact.kind == "cost"):
        (uncounted[operation] if operation else components[component]).append(Cost(**counts))
    return Count(*({name: Cost.total(costs) for name, costs in each.items()} for each in (components, uncounted)))


def _gaps(facts: list[_Fact], modules: tuple[ModuleRun, ...]) -> list[str]:
    kinds = {fact.kind for fact in facts}
    gaps = sorted({f"Observing failed with {fact.value}." for fact in facts if fact.kind == "fault"})[:1]
    idle = sorted({fact.module for fact in facts if fact.kind == "idle"} - {module.name for module in modules})
    if "graph" in kinds:
        gaps.append("What ran in a CUDA graph was not observed.")
    if "compiler" in kinds and not any(module.compiled for module in modules):
        gaps.append("It has compiled functions, whose modules cannot be observed.")
    if idle and kinds & {"graph", "compiler"}:
        gaps.append(f"Compiled or captured code may have run {text.first_few(idle, 5)} unobserved.")
    return gaps
