"""What the samplers of a `perf` check share: samples, rounds, and which side went wrong."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from backport_validators.checks.perf.metric_parsing import Reading
from backport_validators.services.messages import TargetError
from backport_validators.workspace.executor import Journal
from backport_validators.workspace.workspace import Side, Workspace

HOST_MEMORY, DEVICE_MEMORY = "peak memory", "peak device memory"


class Result(NamedTuple):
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
    def __init__(self, side: Side, error: TargetError) -> None:
        self.side: Side = side
        self.error = error


class Plan(NamedTuple):
    workspaces: Mapping[Side, Workspace]
    journal: Journal
    read: Callable[[Result], Sample]
    warm_up: int
    max_pairs: int
    budget: float
    started: float

    @property
    def seconds_left(self) -> float:
        return self.started + self.budget - time.monotonic()


class Sampler:
    def __init__(self, plan: Plan) -> None:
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
    except TargetError as error:
        raise SideError(side, error) from error
