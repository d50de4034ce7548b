"""One HTTP response, with its body read as JSON or as a stream."""

from typing import Any, NamedTuple

from backport_evidence.text import count, in_short, shorten
from backport_validators.services.messages import ABSENT, look_up
from backport_validators.services.stream_joining import join_events
from backport_validators.services.streams import Stream, error_in, parse_json, read_stream


class Response(NamedTuple):
    status: int
    type: str
    body: bytes
    document: Any
    stream: Stream | None

    @classmethod
    def read(cls, status: int, content_type: str, body: bytes) -> "Response":
        media_type = content_type.partition(";")[0].strip().lower()
        # A refusal is plain JSON, even where it is declared as the stream that was asked for.
        if status < 300 and (stream := read_stream(media_type, body)):
            events = [event.data for event in stream.events if isinstance(event.data, dict)]
            return cls(status, media_type, body, events or None, stream)
        return cls(status, media_type, body, parse_json(body), None)

    @property
    def failure(self) -> str:
        """What went wrong in spite of a good status."""
        if self.stream:
            return self.stream.error
        if self.type == "application/json" and self.document is None and self.body.startswith((b"{", b"[")):
            return "its JSON is cut off or malformed"
        return error_in(self.document)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return "" if b"\0" in self.body[:1000] else self.body.decode(errors="replace")

    @property
    def reason(self) -> str:
        for path in ("error.message", "detail.message", "detail", "error", "message"):
            value = look_up(self.document, path)
            if value is not ABSENT and value:
                return shorten(value if isinstance(value, str) else in_short(value), 600)
        return shorten(self.text, 600) if self.document is None else ""

    def __str__(self) -> str:
        shown = in_short(self.text if self.document is None else self.document)
        if self.stream:
            shown = f"{count(len(self.stream.events), 'event')}: {in_short(join_events(self.stream.events))}"
        if self.body and not shown:
            shown = f"{self.type}, {len(self.body)} bytes"
        return f"{self.status} {shown}".strip()
