"""Shortens, counts and escapes text for people to read."""

import json
import re
from collections.abc import Sequence
from typing import Any

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_SHORT_LIST = 6


def printable(text: str) -> str:
    """Spells out control characters, and bytes that are not UTF-8."""
    return _UNPRINTABLE.sub(_spell_out, text.replace("\r\n", "\n"))


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def excerpt(output: str, most_lines: int, width: int) -> str:
    """Returns the output without its middle. Both ends matter: advice and diffs come first, errors last."""
    lines = [clip(line, width) for line in output.splitlines()]
    extra = len(lines) - most_lines
    if extra > 1:
        first = most_lines // 3
        lines[first : first + extra] = [f"… {extra} lines left out …"]
    return "\n".join(lines)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(names[:most]) + (" and more" if len(names) > most else "")


def in_short(value: Any) -> str:
    """Returns a value on one line, as JSON unless it is a string, with long strings and lists cut short."""
    return shorten(value) if isinstance(value, str) else json.dumps(_shortened(value), ensure_ascii=False, default=str)


def shorten(text: str, limit: int = 100) -> str:
    """Cuts a long text short between words, because redaction would not recognise half of a secret."""
    if len(text) <= limit:
        return text
    return f"{text[:limit].rpartition(' ')[0]}… ({len(text)} characters)"


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        more = [f"… ({len(value)} items)"] if len(value) > _SHORT_LIST else []
        return [*map(_shortened, value[:_SHORT_LIST]), *more]
    return shorten(value) if isinstance(value, str) else value


def _spell_out(match: re.Match[str]) -> str:
    point = ord(match[0])
    if 0xDC80 <= point <= 0xDCFF:
        point -= 0xDC00
    return f"\\x{point:02x}" if point < 0x100 else f"\\u{point:04x}"
