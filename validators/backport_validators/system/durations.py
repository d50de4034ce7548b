"""Reads durations as the configuration writes them, such as "1h30m", and words estimates."""

import re

Duration = str | float
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"\s*(\d+(?:\.\d+)?)\s*(ms|s|m|h)"


def seconds(duration: Duration, key: str = "it") -> float:
    total = 0.0 if isinstance(duration, str) else duration
    if isinstance(duration, str) and re.fullmatch(f"(?:{_PART})+", duration):
        total = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    if not total > 0:
        raise ValueError(f"{key} is {duration!r}, but must be a duration such as '90s', '10m' or '1h30m'")
    return total


def roughly(seconds: float) -> str:
    if seconds < 5:
        return "under 5 s"
    if seconds < 90:
        return f"about {round(seconds / 5) * 5} s"
    return f"about {seconds / 60:.0f} min" if seconds < 90 * 60 else f"about {seconds / 3600:.1f} h"
