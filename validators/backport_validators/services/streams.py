"""Reads a stream of server-sent events or of JSON lines: its events, how it ended, and whether it failed."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from backport_evidence.text import in_short, shorten

_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines")
_SSE_START = re.compile(rb"(?:\xef\xbb\xbf)?[\r\n]*(?:data|event|id|retry)?:")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")  # `splitlines` would also break at characters that JSON leaves bare.
_ERROR_EVENT = re.compile(r"(?:^|[._])(?:error|failed)$")
_LAST_EVENT = re.compile(r"(?:^|[._])(?:done|completed?|stop|end|finish(?:ed)?)$")
_END_FIELDS = ("finish_reason", "stop_reason", "done", "finished", "generated_text")
_DONE = "[DONE]"


class Event(NamedTuple):
    name: str  # from its `event:` line, or else its `type`
    data: Any  # a JSON object, or else its text
    last_line: int = 0  # the index of the line that completes it


class Stream(NamedTuple):
    events: list[Event]  # without [DONE]
    end: tuple[str, ...]  # each sign that it was complete, in words
    error: str  # why it failed, if it did


def read_stream(media_type: str, body: bytes) -> Stream | None:
    """Returns the stream in a body, or None if it is none. Not every server declares the type of its streams."""
    if media_type == "text/event-stream" or _SSE_START.match(body):
        events = list(_server_sent_events(lines := _lines(body)))
        if media_type == "text/event-stream" or any(isinstance(event.data, dict) for event in events):
            # Clients drop an event that no blank line follows.
            unclosed = [lines[-1], *takewhile(bool, reversed(lines[:-1]))]
            return _stream(events, is_closed=not any(line.startswith(("data", "event")) for line in unclosed))
    elif media_type in _JSON_LINES or (body.startswith(b"{") and parse_json(body) is None):
        events = [_event("", line, index) for index, line in enumerate(_lines(body)) if line.strip()]
        if media_type in _JSON_LINES or isinstance(events[0].data, dict):
            return _stream(events, is_closed=True)
    return None


def parse_json(body: bytes | str) -> Any:
    """Returns the object or the list in a body, or None if it holds neither."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) else None


def error_in(data: Any, event_name: str = "") -> str:
    """Returns the failure that a reply or an event reports in spite of its status, or "" if there is none."""
    fields = data if isinstance(data, dict) else {}
    error = fields.get("error")
    if isinstance(error, dict) and any(error.values()):
        return in_short(error.get("message") or error)
    if isinstance(error, str) and error:
        return shorten(error, 600)
    if _ERROR_EVENT.search(event_name) or fields.get("object") == "error":
        return in_short(fields.get("message") or data) or event_name
    reasons = (choice.get("finish_reason") for choice in _choices(fields))
    return next((f"finish_reason is '{reason}'" for reason in reasons if reason in ("error", "abort")), "")


def _lines(body: bytes) -> list[str]:
    return _LINE_BREAK.split(body.decode("utf-8-sig", errors="replace"))


def _server_sent_events(lines: list[str]) -> Iterator[Event]:
    name, data = "", list[str]()
    for index, line in enumerate((*lines, "")):
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif not line:
            if data or name:
                yield _event(name, "\n".join(data), index)
            name, data = "", []


def _event(name: str, text: str, last_line: int) -> Event:
    if not isinstance(data := parse_json(text), dict):
        return Event("" if name == "message" else name, text, last_line)
    return Event(str(data.get("type") or "") if name in ("", "message") else name, data, last_line)


def _stream(events: list[Event], *, is_closed: bool) -> Stream:
    end: list[str] = []
    for event in events if is_closed else events[:-1]:
        end += _signs_of_end(event)
    # What follows [DONE] never reaches a client.
    last = next((index for index, event in enumerate(events) if _is_done(event)), len(events))
    content = [event for event in events[:last] if event.name not in ("ping", "keepalive", "heartbeat")]
    errors = [error_in(event.data, event.name) for event in events]
    is_json = any(isinstance(event.data, dict) for event in content)
    for text in (event.data for event in content if isinstance(event.data, str)):
        if re.match(r"\{" if is_json else r'\{\s*"\w', text):
            errors.append(f"an event is cut off, or is not JSON: {shorten(text)}")
    if not any(event.data for event in content):
        errors.append("it is empty")
    return Stream(content, tuple(dict.fromkeys(end)), next(filter(None, errors), ""))


def _signs_of_end(event: Event) -> Iterator[str]:
    if _is_done(event):
        yield _DONE
    elif _LAST_EVENT.search(event.name):
        yield f"the event {event.name}"
    if isinstance(event.data, dict):
        yield from (f"the field {field}" for field in _END_FIELDS if event.data.get(field))
        for position, choice in enumerate(_choices(event.data)):
            if choice.get("finish_reason"):
                yield f"choices.{choice.get('index', position)}.finish_reason"


def _is_done(event: Event) -> bool:
    return isinstance(event.data, str) and event.data.strip() == _DONE


def _choices(fields: dict[str, Any]) -> list[dict[str, Any]]:
    choices = fields.get("choices")
    return [choice for choice in choices if isinstance(choice, dict)] if isinstance(choices, list) else []
