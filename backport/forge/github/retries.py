"""Sends a failed request again. `pauses` holds the seconds to wait before each further try."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from backport.forge.errors import ApiError

T = TypeVar("T")


def retry(call: Callable[[], T], pauses: Sequence[float]) -> T:
    """Repeats `call` while another try may work. It must do no harm when it is made twice."""
    for pause in pauses:
        try:
            return call()
        except ApiError as error:
            if error.wait is None:
                raise
            time.sleep(max(pause, error.wait))
    return call()


def create_once(create: Callable[[], T], find: Callable[[], T | None], pauses: Sequence[float]) -> T:
    """Repeats `create` unless `find` shows that it worked, since GitHub may have stored what it failed to confirm."""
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
