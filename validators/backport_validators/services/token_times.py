"""Works out when the tokens or the audio of a streamed reply arrived."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from backport_evidence.verdicts.replies.json_values import GENERATED_TEXT
from backport_validators.services.streams import Stream

_CONTENT_FIELDS = GENERATED_TEXT | {"audio", "data", "b64_json"}
_WAV_HEADER = 44  # bytes, which a server can send before it has any sound


class Arrival(NamedTuple):
    received: int  # bytes of the body so far
    seconds: float  # since the request was sent


class TokenTimes(NamedTuple):
    first: float  # seconds since the request was sent
    last: float
    tokens: int  # 0 for audio, and for a reply that came in one piece
    length: int  # of the content, which does not depend on how it was cut into events
    is_audio: bool = False

    @property
    def per_token(self) -> float:
        return (self.last - self.first) / max(self.tokens - 1, 1)


def token_times(body: bytes, stream: Stream | None, arrivals: Sequence[Arrival], *, is_audio: bool) -> TokenTimes:
    """Leaves out what a server sends before it has generated anything, such as a chat's role."""

    def arrival_of(position: int) -> float:
        return arrivals[min(bisect_left(arrivals, (position,)), len(arrivals) - 1)].seconds

    if stream is None:
        header = _WAV_HEADER if body.startswith(b"RIFF") else 0
        first = arrival_of(header + 1 if is_audio else len(body))
        return TokenTimes(first, arrival_of(len(body)), 0, len(body), is_audio)
    line_ends = [found.end() for found in re.finditer(rb"\r\n|\r|\n|\Z", body)]
    lengths = {event.last_line: length for event in stream.events if (length := _content_length(event.data))}
    lines = list(lengths) or [event.last_line for event in stream.events]  # In an unknown format every event counts.
    first, last = (arrival_of(line_ends[min(line, len(line_ends) - 1)]) for line in (lines[0], lines[-1]))
    tokens = 0 if is_audio else _stated_tokens(stream) or len(lines)
    return TokenTimes(first, last, tokens, sum(lengths.values()), is_audio)


def _content_length(value: Any, field: str = "text") -> int:
    if isinstance(value, dict):
        return sum(_content_length(inner, name) for name, inner in value.items() if name != "logprobs")
    if isinstance(value, list):
        return sum(_content_length(item, field) for item in value)
    return len(value) if isinstance(value, str) and field in _CONTENT_FIELDS else 0


def _stated_tokens(stream: Stream) -> int:
    """Returns the server's own count, if it gives one. An event may hold several tokens."""
    usages = (event.data.get("usage") for event in reversed(stream.events) if isinstance(event.data, dict))
    usage = next((usage for usage in usages if isinstance(usage, dict)), {})
    stated = usage.get("completion_tokens") or usage.get("output_tokens")
    return stated if isinstance(stated, int) else 0
