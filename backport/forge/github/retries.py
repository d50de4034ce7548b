"""When a failed request is sent again. There is one pause for each further try."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from backport.forge.github.errors import ApiError

T = TypeVar("T")


def retried(call: Callable[[], T], pauses: Sequence[float]) -> T:
    """For calls that do no harm when they are made twice."""
    for pause in pauses:
        try:
            return call()
        except ApiError as error:
            if error.wait is None:
                raise
            time.sleep(max(pause, error.wait))
    return call()


def created_once(create: Callable[[], T], find: Callable[[], T | None], pauses: Sequence[float]) -> T:
    """GitHub may have stored what it failed to confirm, so look before each further try."""
    left = list(pauses)
    while True:
        try:
            return create()
        except ApiError as error:
            again = error.wait is not None and bool(left)
            if again:
                time.sleep(max(left.pop(0), error.wait or 0))
            if (error.wait is not None or error.status == 422) and (found := find()):
                return found
            if not again:
                raise
