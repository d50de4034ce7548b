"""A soak test: sends a service the same request again and again, and reads its memory in between."""

import time
from collections.abc import Callable

from backport_evidence.verdicts.measurements.leaks import MemoryCurve, has_levelled_off
from backport_validators.services.base import Service

_ENOUGH_REQUESTS, _MOST_REQUESTS = 96, 400


def soak(
    service: Service, send: Callable[[], int], seconds: float, seconds_if_growing: float
) -> dict[str, MemoryCurve]:
    """Returns the curves of host and device memory. `send` returns how many requests it made, or 0 to stop.

    Only time tells a leak from a cache that fills, so it goes on for longer while memory grows.
    """
    curves: dict[str, MemoryCurve] = {}
    began, requests = time.monotonic(), 0
    while requests < _MOST_REQUESTS and (sent := send()):
        requests += sent
        for name, used in ("host", service.launch.process.memory()), ("device", service.device_memory):
            if used:
                curves.setdefault(name, []).append((requests, used))
        spent = time.monotonic() - began
        is_enough = requests >= _ENOUGH_REQUESTS or spent > seconds
        if spent > seconds_if_growing or (is_enough and all(map(has_levelled_off, curves.values()))):
            break
    return curves
