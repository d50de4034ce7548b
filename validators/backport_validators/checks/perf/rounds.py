"""The rounds in which a `perf` check samples both sides, and the base class of its samplers."""

import random
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.timing import Timing
from backport_evidence.verdicts.measurements.leaks import Curves
from backport_validators.api.context import CheckContext
from backport_validators.checks.perf.metric_parsing import Reading, Sample, SampleReader
from backport_validators.services.messages import ServiceError
from backport_validators.workspace.workspace import Side

KERNEL_TIME = "kernel time"
_KERNEL_STEP = 1e-9
_SIDES: tuple[Side, ...] = ("base", "head")


class Round(NamedTuple):
    """What one fresh process of each side gave."""

    samples: dict[Side, list[Sample]]
    memory: dict[Side, tuple[int, int]]  # the peaks on the host and on the device; 0 if not known
    # From calls of their own: the seconds of each stage's kernels, and under "" of all of them.
    kernels: Mapping[Side, list[dict[str, float]]] = {}


class Rounds(list[Round]):
    """The rounds so far, from which each quantity's paired values are taken."""

    def samples(self, side: Side) -> list[Sample]:
        return [sample for round in self for sample in round.samples[side]]

    def metric_timings(self) -> Iterator[Timing]:
        base, head = map(self.samples, _SIDES)
        for name in base[0].metrics:
            before, after = ([run.metrics[name] for run in side if name in run.metrics] for side in (base, head))
            missing = _describe_gaps(len(before), len(after), len(base))  # Only a stream has a first token.
            yield Timing(name, "s", (), missing=missing) if missing else self._timing(name, before, after)

    def stage_timings(self, expected: Sequence[str]) -> Iterator[Timing]:
        """Marks a stage as missing if some run did not report it, because a lost line would look like a gain."""
        base, head = map(self.samples, _SIDES)
        for name in dict.fromkeys([*(name for sample in (*base, *head) for name in sample.stages), *expected]):
            before, after = ([run.stages[name] for run in side if name in run.stages] for side in (base, head))
            missing = _describe_gaps(len(before), len(after), len(base))
            yield Timing(name, "s", (), missing=missing) if missing else self._timing(name, before, after)

    def kernel_timings(self) -> Iterator[Timing]:
        """Yields the total and then the stages, if there were kernels. A call in which none was seen is no sample."""
        base, head = ([round.kernels.get(side, []) for round in self] for side in _SIDES)
        paired = (zip(*round, strict=False) for round in zip(base, head, strict=True))
        rounds = [seen for calls in paired if (seen := [pair for pair in calls if all(c.get("") for c in pair)])]
        calls = [pair for round in rounds for pair in round]
        for name in dict.fromkeys(name for pair in calls for call in pair for name in call if call[name]):
            pairs = tuple((_short(before.get(name, 0)), _short(after.get(name, 0))) for before, after in calls)
            timing = Timing(KERNEL_TIME, "s", pairs, rounds=tuple(map(len, rounds)), step=_KERNEL_STEP, kernel=True)
            yield replace(timing, name=name, role="stage") if name else timing
        on_base, on_head = (any(call.get("") for round in side for call in round) for side in (base, head))
        if on_base != on_head:
            yield Timing(KERNEL_TIME, "s", (), missing=_describe_gaps(on_base, on_head, 1), kernel=True)

    def memory_timings(self) -> Iterator[Timing]:
        """Takes one pair from each round, since a peak belongs to a process."""
        for index, name in enumerate(("peak memory", "peak device memory")):
            pairs = tuple((round.memory["base"][index], round.memory["head"][index]) for round in self)
            on_base, on_head = sum(base > 0 for base, _ in pairs), sum(head > 0 for _, head in pairs)
            if on_base or on_head:
                missing = _describe_gaps(on_base, on_head, len(pairs))
                yield Timing(name, "B", () if missing else pairs, "memory", missing=missing)

    def _timing(self, name: str, base: Sequence[Reading], head: Sequence[Reading]) -> Timing:
        pairs = tuple((_short(before.value), _short(after.value)) for before, after in zip(base, head, strict=True))
        sizes = tuple(len(round.samples["base"]) for round in self) if len(self) < len(pairs) else ()
        step = min(reading.step for reading in (*base, *head))  # A printed number may drop its last zeros.
        return Timing(name, base[0].unit, pairs, rounds=sizes, step=_short(step))


class SideError(Exception):
    """A run of one side failed."""

    def __init__(self, side: Side, error: ServiceError) -> None:
        self.side: Side = side
        self.error = error


class LoadError(ServiceError):
    """A request that is served alone failed under load."""


class SamplingPlan(NamedTuple):
    contexts: Mapping[Side, CheckContext]
    reader: SampleReader
    warm_up: int
    max_pairs: int
    budget: float
    started: float
    starts: int | None = None  # the most rounds; their starts then do not count against the budget
    kernel_time: bool = False  # whether to take it, where there is any
    soaks: bool = False  # whether to read how memory grows

    @property
    def seconds_left(self) -> float:
        return self.started + self.budget - time.monotonic()


class Sampler:
    def __init__(self, plan: SamplingPlan) -> None:
        self.plan = plan
        self.head = plan.contexts["head"]  # The sides share its executor and services.
        self.memory_curves: dict[Side, Curves] = {}

    def take_round(self, most_pairs: int) -> Round:
        """Samples a fresh process of each side. Raises SideError."""
        raise NotImplementedError

    def try_alone(self, side: Side) -> None:
        """Runs one side once. Raises SideError."""
        raise NotImplementedError

    def close(self) -> None:
        """Ends what outlives a round."""

    def shuffled(self, sides: Collection[Side] = _SIDES) -> list[Side]:
        return random.sample(list(sides), len(sides))

    def jitter(self) -> dict[str, str]:
        """Returns a variable of random size. That moves stack and heap, which would be bias if it were fixed."""
        return {"BACKPORT_PADDING": "x" * random.randrange(1024)}

    @contextmanager
    def blaming(self, side: Side) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            raise SideError(side, error) from error


def _describe_gaps(on_base: int, on_head: int, runs: int) -> str:
    gaps = ((side, found) for side, found in (("base", on_base), ("head", on_head)) if found < runs)
    return " and ".join(f"on {side}" + (f" in {runs - found} of {runs} runs" if found else "") for side, found in gaps)


def _short(value: float) -> float:
    return float(f"{value:.7g}")
