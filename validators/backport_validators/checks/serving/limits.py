"""Searches for the longest prompt, or the most images, that a service takes."""

import math
from collections.abc import Callable, Sequence

from backport_evidence.model.run import Observation, Problem
from backport_evidence.verdicts.replies.sequence_length import Limit
from backport_evidence.verdicts.stream_ends import common_end
from backport_validators.services.messages import Reply


def search_limit(
    send: Callable[[int], Reply],
    sizes: Sequence[int],
    unit: str,
    reason: Callable[[int], str],
    patience: float = math.inf,
) -> Observation:
    """Tries `sizes` in turn until one is not served, and then bisects. The sample is the `Limit`.

    `reason` gives the pattern for the refusal above a limit. It tries no larger size once a request has taken
    `patience` seconds more than the first.
    """
    low, *larger = sizes
    first = reply = send(low)
    if problems := reply.acceptance_problems():
        return reply.observation(problems, claimed=True)
    end, high = reply.stream_end, None
    for size in larger:
        if (reply := send(size)).result != "accepted":
            high = size
            break
        low = size
        if reply.measured.get("seconds", 0) - first.measured.get("seconds", 0) > patience:
            break
    if high is None:
        text = f"{low} {unit}s are accepted: they are cut off silently, or the limit is higher"
        return reply.observation([Problem("accepted", text)], sample=Limit(low, unit, exact=False))
    refused = reply
    while high - low > 1:
        middle = (low + high) // 2
        if (reply := send(middle)).result == "accepted":
            low, end = middle, common_end([end, reply.stream_end])
        else:
            high, refused = middle, reply
    problems, detail = refused.rejection_problems(reason(low)), f"One more is rejected with {refused.refusal}"
    return refused.observation(problems, detail, sample=Limit(low, unit, exact=True), stream_end=end)
