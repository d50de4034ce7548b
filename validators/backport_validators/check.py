"""What a kind of check must provide."""

import re
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import ClassVar, NamedTuple, Protocol

from msgspec import Struct

from backport_evidence.runs import Observation
from backport_validators.journal import Journal
from backport_validators.workspace import Project, Workspace

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h)"


class Probe(Protocol):
    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        """Runs everything, or only these ids and groups. It may be called again and again.

        An observation about the run as a whole, if there is one, has no group and comes last.
        """


class SeriesTests(NamedTuple):
    """The tests that the series itself touches."""

    written: frozenset[str] = frozenset()  # groups on head that it adds or changes
    replaced: frozenset[str] = frozenset()  # groups on base that it changes or removes
    files: frozenset[str] = frozenset()  # what must be laid over base to run `written` there


class Check(Struct, kw_only=True, frozen=True, rename="kebab"):
    """A kind is a subclass, named in the entry-point group `backport.kinds`. Its fields are its settings."""

    runs_project_code: ClassVar[bool] = True

    kind: str
    enabled: bool = True
    timeout: str | float = "1h"
    env: dict[str, str] = {}

    def __post_init__(self) -> None:
        if not self.timeout_seconds > 0:
            raise ValueError(f"timeout is {self.timeout!r}, but must be a duration such as '90s', '10m' or '1h30m'")

    @property
    def timeout_seconds(self) -> float:
        if not isinstance(self.timeout, str):
            return self.timeout
        if not re.fullmatch(f"(?:{_DURATION_PART})+", self.timeout):
            return 0
        return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, self.timeout))

    def open(self, workspace: Workspace, journal: Journal) -> AbstractContextManager[Probe]:
        raise NotImplementedError

    def series_tests(self, project: Project) -> SeriesTests:
        return SeriesTests()
