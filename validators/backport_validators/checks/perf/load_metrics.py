"""The metrics of streams and of load: how they are read from replies, and how each is bounded."""

import re
from collections.abc import Iterator, Sequence
from statistics import median, quantiles

from msgspec.structs import replace

from backport_evidence.model.timing import LATENCY, THROUGHPUT, Timing
from backport_validators.checks.perf.metric_parsing import Reading
from backport_validators.services.load import Burst
from backport_validators.services.token_times import TokenTimes

_FIRST_TOKEN, _FIRST_AUDIO, _PER_TOKEN = "time to first token", "time to first audio", "time per token"
# A change of less than these seconds is within the jitter of our own reading, whatever part of the figure it is.
_JITTER = {_FIRST_TOKEN: 0.002, _FIRST_AUDIO: 0.002, _PER_TOKEN: 0.0002}
_NAME = re.compile(rf"(p95 )?({'|'.join([LATENCY, THROUGHPUT, *_JITTER])})(?: at (\d+))?")
_LEAST_TAIL_BOUND = 1.25


def stream_readings(times: TokenTimes | None) -> dict[str, Reading]:
    if times is None:
        return {}
    if times.is_audio:
        return {_FIRST_AUDIO: Reading(times.first)}
    return {_FIRST_TOKEN: Reading(times.first), _PER_TOKEN: Reading(max(times.per_token, _JITTER[_PER_TOKEN]))}


def burst_readings(burst: Burst) -> Iterator[tuple[str, Reading]]:
    each = [{LATENCY: Reading(served.seconds), **stream_readings(served.token_times)} for served in burst.served]
    for name in each[0]:
        values = [readings[name].value for readings in each if name in readings]
        yield f"{name} at {burst.clients}", Reading(median(values))
        yield f"p95 {name} at {burst.clients}", Reading(_p95(values))
    yield f"{THROUGHPUT} at {burst.clients}", Reading(burst.throughput, "requests/s")


def with_bound(timing: Timing, bound: float) -> Timing:
    """Bounds wall time, or one of the metrics above, where `bound` is the check's own."""
    if not (named := _NAME.fullmatch(timing.name)) or not timing.pairs:
        return replace(timing, bound=bound)
    is_tail, metric, level = named.groups()
    timing = replace(timing, concurrency=int(level or 0), higher_is_better=metric == THROUGHPUT)
    bound = max(bound, round(1 + _JITTER.get(metric, 0) / timing.medians[0], 2))
    if is_tail:
        # A tail is too noisy to be shown within a bound, so the median vouches for it unless it looks beyond it.
        bound = max(bound, _LEAST_TAIL_BOUND)
        if median(head / base for base, head in timing.pairs) <= bound:
            return timing
    return replace(timing, bound=bound)


def _p95(values: Sequence[float]) -> float:
    return quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0]
