"""Reads metrics and stage times out of what one run printed, logged or answered."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from backport_evidence.model.run import Outcome
from backport_evidence.text import in_short
from backport_validators.config.convert import Percentage, fraction, require_pattern
from backport_validators.services.messages import ABSENT, ServiceError, look_up

WALL_TIME = "wall time"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60}
_UNIT = re.compile(r" ?(?:(min)(?:utes?)?|([nuµm]?s)(?:ec(?:ond)?s?)?)\b")
_NUMBER = re.compile(r"\s*(\S*?[\d.]|[-+]?(?:nan|inf(?:inity)?))(?: ?[nuµm]?s| ?min)?\s*", re.IGNORECASE)
_SHOWN_LINES = 12


class Metric(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """A `metric` table says where a `perf` check finds one figure, and how to judge it."""

    #: The group of this pattern is the figure, in a command's output or in what a service logs for one request. Several
    #: matches are added up, or averaged if higher is better. A unit of time after the number is understood.
    pattern: str | None = None
    json: str | None = None  #: A path into the reply, the pipeline's result, or a command's last JSON document.
    better: Literal["lower", "higher"] = "lower"  #: Says which direction is a gain.
    max_slowdown: Percentage | None = None  #: This replaces the check's own bound for this metric.

    def __post_init__(self) -> None:
        if (self.pattern is None) == (self.json is None):
            raise ValueError("a metric needs either `pattern` or `json`")
        if self.pattern is not None:
            require_pattern(self.pattern, "metric", groups=1)
        if self.max_slowdown is not None:
            fraction(self.max_slowdown, "max-slowdown")


class Reading(NamedTuple):
    value: float
    unit: str = "s"
    step: float = 0.0  # what its last printed digit is worth


class Sample(NamedTuple):
    metrics: dict[str, Reading]
    stages: dict[str, Reading]


class Results(NamedTuple):
    """What a command wrote to its `results`."""

    document: Any
    usual_metrics: dict[str, Reading]  # none unless a known tool wrote it


class SampleReader(NamedTuple):
    metrics: dict[str, Metric]
    stages: str | None
    after: str | None

    def read(self, seconds: float, text: str, document: Any = None, hooked: Mapping[str, float] = {}) -> Sample:
        """Returns the figures of one command, request or call. `hooked` are the stages that hooks have timed."""
        if self.after is not None:
            if not (matches := list(re.finditer(self.after, text, re.MULTILINE))):
                raise _unreadable(f"Nothing matches `after`, '{self.after}'.", text)
            text = text[matches[-1].end() :]
        document, usual = document if isinstance(document, Results) else (document, {})
        metrics = {name: read_metric(name, metric, text, document) for name, metric in self.metrics.items()} or usual
        stages = read_stages(self.stages, text) if self.stages else {name: Reading(hooked[name]) for name in hooked}
        return Sample(metrics | {WALL_TIME: Reading(seconds)}, stages)


def read_metric(name: str, metric: Metric, text: str, document: Any) -> Reading:
    """Finds a metric in what one run gave. Several matches add up, as times do, and rates are averaged."""
    if metric.pattern is not None:
        found = [_read_group(name, match, 1) for match in re.finditer(metric.pattern, text, re.MULTILINE)]
        if not found:
            raise _unreadable(f"Nothing matches the pattern of {name}, '{metric.pattern}'.", text)
    else:
        document = _last_document(text) if document is None else document
        # A pipeline's figures come with their whole paths as keys.
        flat = isinstance(document, dict) and metric.json in document
        value = document[metric.json] if flat else look_up(document, metric.json or "")
        if value is ABSENT:
            raise _unreadable(f"There is no JSON with `{metric.json}`.", text or in_short(document))
        found = [_read_number(name, str(value), "", in_short(value))]
    reading = _sum(found)
    if not reading.value:
        raise _unreadable(f"{name} is 0, which cannot be compared. Print more digits, or do more work.", text)
    return reading._replace(value=reading.value / len(found), unit="") if metric.better == "higher" else reading


def read_stages(pattern: str, text: str) -> dict[str, Reading]:
    """Returns the time of each stage in a log. One that runs several times in a request gets their sum."""
    found: dict[str, list[Reading]] = {}
    for match in re.finditer(pattern, text, re.MULTILINE):
        named = match.re.groupindex.get("name", 1)
        name = (match[named] or "").strip() or "(no name)"
        found.setdefault(name, []).append(_read_group(name, match, 2 if named == 1 else 1))
    return {name: _sum(readings)._replace(unit="s") for name, readings in found.items()}


def _sum(parts: list[Reading]) -> Reading:
    return Reading(sum(part.value for part in parts), parts[0].unit, max(part.step for part in parts))


def _read_group(name: str, match: re.Match[str], group: int) -> Reading:
    """Reads the number in a match's group. A unit of time after it counts, even outside the pattern."""
    number = _NUMBER.fullmatch(match[group] or "")
    if number is None:
        return _read_number(name, match[group] or "", "", match[0])
    unit = _UNIT.match(match.string, match.start(group) + number.end(1))
    return _read_number(name, number[1], (unit[1] or unit[2]) if unit else "", match[0])


def _read_number(name: str, written: str, unit: str, source: str) -> Reading:
    if re.fullmatch(r"\d{1,3}(?:,\d{3})+(?:\.\d*)?", written):
        written = written.replace(",", "")
    with suppress(InvalidOperation, ValueError):
        number, scale = Decimal(written), _SECONDS.get(unit, 1)
        step = float(Decimal(1).scaleb(int(number.as_tuple().exponent))) * scale
        value = float(number) * scale
        if 0 <= value < math.inf and 0 < step < math.inf:
            return Reading(value, "s" if unit else "", step)
    raise _unreadable(f"{name} is '{in_short(written)}', which is not a positive number.", source)


def _last_document(text: str) -> Any:
    """Returns the last JSON object or list that starts a line, among whatever else was printed."""
    document, end = None, 0
    for start in (match.start() for match in re.finditer(r"^[{\[]", text, re.MULTILINE)):
        if start >= end:
            with suppress(ValueError):
                found, after = json.JSONDecoder().raw_decode(text, start)
                if not text[after:].partition("\n")[0].strip():
                    document, end = found, after
    return document


def _unreadable(message: str, text: str) -> ServiceError:
    return ServiceError(Outcome.NOT_RUN, message, "\n".join(text.splitlines()[-_SHOWN_LINES:]))
