"""Compares head's JSON with base's repeats by path, and says each difference in words. Start at `compare_json`."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import zip_longest
from typing import Any, NamedTuple

from backport_evidence.text import count, in_short, shorten
from backport_evidence.verdicts.replies.json_values import is_incidental, is_output, is_stamp, is_time
from backport_evidence.verdicts.replies.token_ties import alternatives, tie_between

ROUNDING = 1e-5  # Floats may differ by this fraction, as sums in float32 do when their order changes.
_LOGPROB_ROUNDING = 0.02
# A float that base repeats to within this fraction is a noisy result, and head may stray this many times as far.
_NARROW, _MARGIN = 0.01, 10
_WORDS_BEFORE, _WORDS_AFTER = 3, 6
_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}

Tolerance = tuple[float, float]  # rtol and atol


class Kind(Enum):
    CHANGED = auto()
    ADDED = auto()
    UNSTABLE = auto()  # It is output, and base does not repeat it.
    TOLERATED = auto()  # It differs by noise, or after a tie.
    IGNORED = auto()  # It is an id, a time or the like.


class Difference(NamedTuple):
    path: str
    kind: Kind
    words: str  # what is said of the path, such as "is gone"

    def __str__(self) -> str:
        return f"{f'`{self.path}`' if self.path else 'The reply'} {self.words}"


def compare_json(bases: Sequence[Any], head: Any, path: str = "", stated: Tolerance | None = None) -> list[Difference]:
    """Returns how `head` differs from base's replies to the same request. `path` is where they are in a reply."""
    found = list(_Walk(stated).compare(path, list(bases), head))
    if sum(each.kind is Kind.IGNORED for each in found) == _leaves(head) > 0 and not is_incidental(path, head):
        found.append(Difference(path, Kind.UNSTABLE, "has no value that base repeats"))
    return found


def text_difference(base: str, head: str) -> str:
    """Shows two texts from shortly before the first word in which they differ."""
    old, new = (re.findall(r"\s*\S{1,40}|\s+", text) for text in (base, head))
    first = next((index for index, pair in enumerate(zip_longest(old, new)) if pair[0] != pair[1]), 0)
    start, end = max(first - _WORDS_BEFORE, 0), first + _WORDS_AFTER

    def excerpt(words: list[str]) -> str:
        text = "…" * (start > 0) + "".join(words[start:end]) + "…" * (end < len(words))
        return json.dumps(text, ensure_ascii=False)

    if max(map(len, (*base.split(), *head.split(), ""))) > 40 and (base + head).isascii():
        return f"{shorten(base)} became {shorten(head)}"  # Redaction would not recognise a piece of a secret.
    return f"{excerpt(old)} became {excerpt(new)}"


class _Walk(NamedTuple):
    stated: Tolerance | None
    shape_only: bool = False  # After a tie, only the presence and the type of fields can be compared.

    def compare(self, path: str, bases: list[Any], head: Any) -> Iterator[Difference]:
        alike = [base for base in bases if _type(base) == _type(head)]
        if not alike:
            shown = _type(head) if head is None else f"{_type(head)}, {in_short(head)}"
            yield Difference(path, Kind.CHANGED, f"was {_type(bases[0])}, and is {shown}")
        elif isinstance(head, dict) and not re.search(r"top_logprobs\.\d+$", path):
            yield from self._objects(path, alike, head)
        elif self.shape_only and not path.endswith("prompt_tokens"):
            return
        elif isinstance(head, dict) or (path.endswith("top_logprobs") and ".content." in path and head):
            yield from self._alternatives(path, list(map(alternatives, alike)), alternatives(head))
        elif isinstance(head, list):
            yield from self._lists(path, alike, head)
        elif isinstance(head, float) and math.isnan(head):
            yield Difference(path, Kind.UNSTABLE if any(map(math.isnan, alike)) else Kind.CHANGED, "is NaN")
        elif any(base != alike[0] for base in alike):
            yield self._varying(path, alike, head)
        elif head != alike[0]:
            yield self._constant(path, alike[0], head)

    def _objects(self, path: str, bases: list[dict[str, Any]], head: dict[str, Any]) -> Iterator[Difference]:
        choices = head["choices"] if isinstance(head.get("choices"), list) else []
        others = [base["choices"] for base in bases if isinstance(base.get("choices"), list)]
        has_tie = any(_tie(_items(others, index), choice) for index, choice in enumerate(choices))
        for key in dict.fromkeys(key for fields in (*bases, head) for key in fields):
            place, values = f"{path}.{key}".lstrip("."), [base[key] for base in bases if key in base]
            if not values:
                yield Difference(place, Kind.ADDED, "is new")
            elif key in head:
                walk = self._replace(shape_only=True) if has_tie and key == "usage" else self
                yield from walk.compare(place, values, head[key])
            elif len(values) == len(bases):
                yield Difference(place, Kind.CHANGED, "is gone")

    def _lists(self, path: str, bases: list[list[Any]], head: list[Any]) -> Iterator[Difference]:
        if len(set(map(len, bases))) > 1:
            yield Difference(path, Kind.UNSTABLE, "varies in length on base")
        elif len(head) != len(bases[0]):
            yield Difference(path, Kind.CHANGED, f"had {count(len(bases[0]), 'item')}, and has {len(head)}")
        for index, item in enumerate(head[: min(map(len, bases))]):
            place, values = f"{path}.{index}".lstrip("."), _items(bases, index)
            if tie := _tie(values, item):
                yield Difference(place, Kind.TOLERATED, f"{tie}, so the rest of it was not compared")
            yield from (self._replace(shape_only=True) if tie else self).compare(place, values, item)

    def _alternatives(self, path: str, bases: list[dict[str, float]], head: dict[str, float]) -> Iterator[Difference]:
        """Compares the likeliest tokens at one position. Rounding may reorder them, and swap the last for another."""
        known = [token for token in head if any(token in base for base in bases)]
        if len(head) not in map(len, bases) or len(known) < len(head) - 1:
            yield Difference(path, Kind.CHANGED, f"was {in_short(list(bases[0]))}, and is {in_short(list(head))}")
        for token in known:
            yield from self.compare(f"{path}.{token!r}", [base[token] for base in bases if token in base], head[token])

    def _constant(self, path: str, base: Any, head: Any) -> Difference:
        if is_stamp(path, base, head):
            return Difference(path, Kind.IGNORED, "differs from run to run")
        if isinstance(head, str):
            return Difference(path, Kind.CHANGED, f"changed: {text_difference(base, head)}")
        words = f"was {in_short(base)}, and is {in_short(head)}"
        if self._is_close(path, base, head):
            return Difference(
                path, Kind.TOLERATED, f"{words}, which is within {'the bounds' if self.stated else 'rounding'}"
            )
        return Difference(path, Kind.CHANGED, words)

    def _varying(self, path: str, bases: list[Any], head: Any) -> Difference:
        if any(isinstance(base, float) for base in bases) and not is_time(path, bases[0]):
            spread, gap = max(bases) - min(bases), min(abs(head - base) for base in bases)
            words = f"was {min(bases):.6g} to {max(bases):.6g}, and is {head:.6g}"
            if any(self._is_close(path, base, head) for base in bases) and self._is_close(path, *bases[:2]):
                return Difference(path, Kind.TOLERATED, words)
            if spread <= _NARROW * max(map(abs, bases)):
                is_noise = gap <= _MARGIN * spread and not self.stated
                is_close = any(self._is_close(path, base, head) for base in bases)
                return Difference(path, Kind.TOLERATED if is_noise or is_close else Kind.CHANGED, words)
        if head == "" and all(bases):
            return Difference(path, Kind.CHANGED, "is empty")
        if not is_output(path, bases):
            return Difference(path, Kind.IGNORED, "varies on base")
        other = next(base for base in bases[1:] if base != bases[0])
        shown = text_difference(bases[0], other) if isinstance(head, str) else f"{bases[0]} became {other}"
        return Difference(path, Kind.UNSTABLE, f"varies between base's own replies ({shown})")

    def _is_close(self, path: str, base: float, head: float) -> bool:
        if not (isinstance(base, float) or isinstance(head, float)) or not math.isfinite(base):
            return False
        rtol, atol = self.stated or (ROUNDING, _LOGPROB_ROUNDING if "logprob" in path else ROUNDING**2)
        return abs(head - base) <= atol + rtol * abs(base)


def _tie(bases: list[Any], head: Any) -> str:
    """Returns a tie at which head's choice parts from one of base's, if it differs from none in any other way."""
    ties = [tie_between(base, head) for base in bases]
    return "" if None in ties else next(filter(None, ties), "")


def _leaves(value: Any) -> int:
    if not isinstance(value, dict | list):
        return 1
    return sum(map(_leaves, value.values() if isinstance(value, dict) else value))


def _items(lists: list[list[Any]], index: int) -> list[Any]:
    return [items[index] for items in lists if index < len(items)]


def _type(value: Any) -> str:
    return _TYPES.get(type(value), "null")
