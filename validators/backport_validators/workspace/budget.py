"""The time that `validate --budget` allows."""

import time
from typing import NamedTuple

from backport_validators.workspace.import_guard import CannotCompareError

BUDGET = "(budget)"  # the id of the finding that tells of it
MORE_TIME = "Give --budget more time, or leave it out."


class OutOfTimeError(CannotCompareError):
    """The budget is spent."""


class Budget(NamedTuple):
    """Without a `deadline` it never ends. Every process of the machine has the same monotonic clock."""

    deadline: float = float("inf")

    @classmethod
    def from_now(cls, seconds: float) -> "Budget":
        return cls(time.monotonic() + seconds)

    @property
    def is_limited(self) -> bool:
        return self != Budget()

    @property
    def left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)

    def require_time(self) -> None:
        if not self.left:
            raise OutOfTimeError
