"""What an `http` check may expect of a reply."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from backport_evidence.model.run import Problem
from backport_evidence.text import in_short, shorten
from backport_validators.config.convert import require_pattern
from backport_validators.media.files import SIZE
from backport_validators.services.messages import ABSENT, Reply

Patterns = str | tuple[str, ...]


class Expect(Struct, frozen=True, rename="kebab"):
    """An `expect` table says what a reply must be like. Unless it expects a failure, the request must be served."""

    status: int | tuple[int, ...] | None = None  #: The first reply must have this status, or one of these.
    job: Literal["completed", "failed"] | None = None  #: The job must end in this way.
    body: Patterns = ()  #: The body must match these patterns.
    json: dict[str, Any] = {}  #: The body must have these fields, such as `{ "data.0.index" = 0 }`.
    count: int | None = None  #: The reply must hold this many images, videos or other media.
    size: Annotated[str, Meta(pattern=SIZE)] | None = None  #: Each image or video must have this size, as in `"64x64"`.
    mode: str | None = None  #: Each must have this colour mode or pixel format, such as `"RGB"`.
    frames: int | None = None  #: Each must have this many frames.
    rate: float | None = None  #: Each must have this many frames, or samples of sound, in a second.
    log: Patterns = ()  #: These patterns must match what the server logs from the request until it is quiet for 0.1 s.
    no_log: Patterns = ()  #: These patterns must not match that part of the log.

    def __post_init__(self) -> None:
        for key, patterns in (("body", self.body), ("log", self.log), ("no-log", self.no_log)):
            for pattern in _as_tuple(patterns):
                require_pattern(pattern, key)

    @property
    def metadata(self) -> dict[str, Any]:
        stated = {"size": self.size, "mode": self.mode, "frames": self.frames, "rate": self.rate}
        return {key: value for key, value in stated.items() if value is not None}

    @property
    def reads_log(self) -> bool:
        return bool(self.log or self.no_log)

    def result_problems(self, reply: Reply) -> list[Problem]:
        """Returns what is wrong with how the request ended. Why it was not served says more than a wrong status."""
        statuses = (self.status,) if isinstance(self.status, int) else self.status
        if statuses and reply.status not in statuses:
            problem = Problem(f"status {reply.status}", f"Status {reply.status}, not {' or '.join(map(str, statuses))}")
            return reply.acceptance_problems() or [problem]
        if self.job and reply.job != self.job:
            problem = Problem(f"job {reply.job}", f"The job is {reply.job or 'absent'}, not {self.job}")
            return reply.acceptance_problems() or [problem]
        expected_failure = self.job == "failed" or (statuses and not 200 <= (reply.status or 0) < 300)
        if reply.result == "error" and reply.status == 200 and reply.text:  # An error inside a 200 may be asked for.
            paths = [path for path, wanted in _paths(self.json) if "error" in path and wanted]
            matches = (re.search(pattern, reply.text) for pattern in _as_tuple(self.body) if "error" in pattern)
            if paths or any(matches):
                return []
        return [] if expected_failure else reply.acceptance_problems()

    def content_problems(self, reply: Reply, media: list[dict[str, Any]]) -> Iterator[Problem]:
        for pattern in _as_tuple(self.body):
            if not re.search(pattern, reply.text):
                yield Problem(f"body {pattern}", f"The body does not match '{pattern}'")
        for path, wanted in _paths(self.json):
            if (found := reply.value_at(path)) != wanted:
                shown = "absent" if found is ABSENT else in_short(found)
                yield Problem(f"json {path}", f"{path} is {shown}, not {in_short(wanted)}")
        if self.count not in (None, len(reply.media)) or (self.metadata and not reply.media):
            yield Problem(f"count {len(reply.media)}", f"The reply has {len(reply.media)} media, not {self.count or 1}")
        for key, wanted in self.metadata.items():
            for found in {facts.get(key) for facts in media}:
                if found != wanted and not (key == "rate" and found and abs(found - wanted) < 0.01):
                    yield Problem(f"{key} {found}", f"Its {key} is {found}, not {wanted}")

    def log_problems(self, log: str) -> Iterator[Problem]:
        for pattern in _as_tuple(self.log):
            if not re.search(pattern, log, re.MULTILINE):
                yield Problem(f"log {pattern}", f"No log line matches '{pattern}'")
        for pattern in _as_tuple(self.no_log):
            if match := re.search(pattern, log, re.MULTILINE):
                line = log[log.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
                yield Problem(f"no-log {pattern}", f"The log has: {shorten(line, 300)}")


def _as_tuple(patterns: Patterns) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else patterns


def _paths(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _paths(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
