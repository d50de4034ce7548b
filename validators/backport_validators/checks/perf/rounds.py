"""What the samplers of a `perf` check share: samples, rounds, and which side went wrong."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from backport_evidence.model.timing import Timing
from backport_validators.checks.perf.metric_parsing import Reading
from backport_validators.services.messages import ServiceError
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.workspace import Side, Workspace

HOST_MEMORY, DEVICE_MEMORY = "peak memory", "peak device memory"


class RawSample(NamedTuple):
    """What one command, request or call gave."""

    seconds: float
    text: str
    document: Any = None
    stages: Mapping[str, float] = {}  # from hooks


class Sample(NamedTuple):
    metrics: dict[str, Reading]
    stages: dict[str, Reading]


class Round(NamedTuple):
    """What one fresh process of each side gave."""

    samples: dict[Side, list[Sample]]
    memory: dict[Side, dict[str, int]]

    @property
    def size(self) -> int:
        return len(self.samples["base"])


class SideError(Exception):
    def __init__(self, side: Side, error: ServiceError) -> None:
        self.side: Side = side
        self.error = error


class SamplingPlan(NamedTuple):
    workspaces: Mapping[Side, Workspace]
    executor: Executor
    read: Callable[[RawSample], Sample]
    warm_up: int
    max_pairs: int
    budget: float
    started: float

    @property
    def seconds_left(self) -> float:
        return self.started + self.budget - time.monotonic()


class Sampler:
    def __init__(self, plan: SamplingPlan) -> None:
        self.plan = plan

    def round(self, most_pairs: int) -> Round:
        """Raises SideError."""
        raise NotImplementedError

    def try_alone(self, side: Side) -> None:
        """One run of one side. Raises SideError."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends what outlives a round."""


def in_random_order() -> list[Side]:
    return random.sample(["base", "head"], 2)


def jitter() -> dict[str, str]:
    """The environment's size moves stack and heap. At random it is noise; fixed for a side, it would be bias."""
    return {"BACKPORT_PADDING": "x" * random.randrange(1024)}


@contextmanager
def blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except ServiceError as error:
        raise SideError(side, error) from error


def metric_timings(rounds: Sequence[Round]) -> list[Timing]:
    base, head = _samples(rounds)
    return [
        _timing(name, [each.metrics[name] for each in base], [each.metrics[name] for each in head], rounds)
        for name in base[0].metrics
    ]


def stage_timings(rounds: Sequence[Round], expected: Sequence[str]) -> list[Timing]:
    """A stage that some run did not report is not judged: a lost line would look like a gain."""
    base, head = _samples(rounds)
    timings = []
    for name in dict.fromkeys([*(name for each in (*base, *head) for name in each.stages), *expected]):
        before, after = ([each.stages[name] for each in side if name in each.stages] for side in (base, head))
        missing = _gaps(len(before), len(after), len(base))
        timings.append(Timing(name, "s", (), missing=missing) if missing else _timing(name, before, after, rounds))
    return timings


def memory_timings(rounds: Sequence[Round]) -> list[Timing]:
    """One pair for each round, since a peak belongs to a process."""
    timings = []
    for name in rounds[0].memory["base"]:
        pairs = tuple((each.memory["base"][name], each.memory["head"][name]) for each in rounds)
        if any(map(any, pairs)):
            missing = _gaps(sum(base > 0 for base, _ in pairs), sum(head > 0 for _, head in pairs), len(pairs))
            timings.append(Timing(name, "B", () if missing else pairs, "memory", missing=missing))
    return timings


def _gaps(on_base: int, on_head: int, runs: int) -> str:
    return " and ".join(
        f"on {side}" + (f" in {runs - found} of {runs} runs" if found else "")
        for side, found in (("base", on_base), ("head", on_head))
        if found < runs
    )


def _samples(rounds: Sequence[Round]) -> tuple[list[Sample], list[Sample]]:
    return (
        [sample for each in rounds for sample in each.samples["base"]],
        [sample for each in rounds for sample in each.samples["head"]],
    )


def _timing(name: str, base: Sequence[Reading], head: Sequence[Reading], rounds: Sequence[Round]) -> Timing:
    pairs = tuple((_short(before.value), _short(after.value)) for before, after in zip(base, head, strict=True))
    sizes = tuple(each.size for each in rounds) if len(rounds) < len(pairs) else ()
    # The finest, because a printed number may drop its last zeros.
    step = min(each.step for each in (*base, *head))
    return Timing(name, base[0].unit, pairs, rounds=sizes, step=_short(step))


def _short(value: float) -> float:
    return float(f"{value:.7g}")
