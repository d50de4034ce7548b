"""Tells what a value in a reply is: a model's output, or a stamp that differs between runs of the same code."""

import re
import time
from datetime import datetime
from typing import Any

# The fields that hold what a model wrote, and that a stream sends in pieces.
GENERATED_TEXT = frozenset(
    {"content", "text", "delta", "token", "response", "answer", "output", "completion", "generated_text", "transcript"}
    | {"reasoning", "reasoning_content", "thinking", "refusal", "arguments", "partial_json", "revised_prompt"}
)
_ID = re.compile(r"(?:^|[._-])(?:id|uuid|fingerprint|instance|session|nonce)$|[a-z]Id$")
_SCORE = re.compile(r"score|prob|logit|confidence|similarity|loss")
_TIME = re.compile(r"time|duration|second|clock|(?:^|_)(?:[mun]?s|ts|at|now)$")
# Two replies of one process may well agree in these, and the next process will not.
_OF_THE_PROCESS = re.compile(
    r"(?:^|[._])(?:system_fingerprint|pid|port|latency|elapsed|uptime|took|timings|stage_durations|peak_memory"
    r"|(?:inference|processing|generation|queue)_time)(?:[._]|$)"
)
_RANDOM = re.compile(
    r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}|(?:127\.0\.0\.1|localhost):\d+"
)
_HEX = re.compile(r"(?<![0-9a-zA-Z])[0-9a-f]{8,}(?![0-9a-zA-Z])")
_RECENT_SECONDS = 2 * 24 * 3600


def is_stamp(path: str, base: Any, head: Any) -> bool:
    """Whether two values differ only as they would at another time, or after another start of the server."""
    if _key(path) in GENERATED_TEXT:
        return False
    if _OF_THE_PROCESS.search(path) or (_clock(base) and _clock(base) == _clock(head)):
        return True
    if not isinstance(base, str):
        return False
    if _ID.search(path) and not _key(path).startswith("model"):
        return _HEX.sub("*", _RANDOM.sub("*", base)) == _HEX.sub("*", _RANDOM.sub("*", head))
    return _RANDOM.sub("*", base) == _RANDOM.sub("*", head)


def is_output(path: str, values: list[Any]) -> bool:
    """Whether values that vary on base are what the model made, so that ignoring them would ignore the result."""
    key = _key(path)
    if not key or key in GENERATED_TEXT:
        return True
    if is_incidental(path, values[0]):
        return False
    if isinstance(values[0], str):  # A made-up name is one word, with digits in it.
        return any(re.search(r"\s", value) for value in values) or not re.search(r"\d", "".join(values))
    return key.isdecimal() or bool(_SCORE.search(key))


def is_incidental(path: str, value: Any) -> bool:
    return bool(_ID.search(path)) or is_time(path, value)


def is_time(path: str, value: Any) -> bool:
    return bool(_clock(value) or _TIME.search(_key(path)) or _OF_THE_PROCESS.search(path))


def _clock(value: Any) -> str:
    """Returns the unit of a value that tells the present time, or "" for any other value."""
    moments: dict[str, float] = {}
    if isinstance(value, str):
        try:
            moments["date"] = float(value) if value.isdecimal() else datetime.fromisoformat(value).timestamp()
        except (ValueError, OverflowError):
            return ""
    elif isinstance(value, int | float) and abs(value) < 1e20:
        moments = {unit: value / 1000**power for power, unit in enumerate(("s", "ms", "µs", "ns"))}
    return next((unit for unit, moment in moments.items() if abs(moment - time.time()) < _RECENT_SECONDS), "")


def _key(path: str) -> str:
    return path.rpartition(".")[2]
