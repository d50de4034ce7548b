"""What an `http` check may expect of a reply."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from backport_evidence.model.run import Problem
from backport_evidence.text import in_short, shorten
from backport_validators.checks.serving.base import not_accepted, require_pattern
from backport_validators.media.files import SIZE
from backport_validators.services.messages import ABSENT, Reply, look_up

Patterns = str | tuple[str, ...]


class Expect(Struct, frozen=True, rename="kebab"):
    status: int | tuple[int, ...] | None = None
    job: Literal["completed", "failed"] | None = None
    body: Patterns = ()
    json: dict[str, Any] = {}
    count: int | None = None
    size: Annotated[str, Meta(pattern=SIZE)] | None = None
    mode: str | None = None
    frames: int | None = None
    rate: float | None = None
    log: Patterns = ()
    no_log: Patterns = ()

    def __post_init__(self) -> None:
        for key, patterns in (("body", self.body), ("log", self.log), ("no-log", self.no_log)):
            for pattern in _each(patterns):
                require_pattern(pattern, key)

    @property
    def metadata(self) -> dict[str, Any]:
        stated = {"size": self.size, "mode": self.mode, "frames": self.frames, "rate": self.rate}
        return {key: value for key, value in stated.items() if value is not None}

    @property
    def reads_log(self) -> bool:
        return bool(self.log or self.no_log)

    def result_problems(self, reply: Reply) -> list[Problem]:
        """Unless a failure is expected, the request must be served to its end."""
        statuses = (self.status,) if isinstance(self.status, int) else self.status
        if statuses and reply.status not in statuses:
            wanted = " or ".join(map(str, statuses))
            return not_accepted(reply) or [Problem(f"status {reply.status}", f"Status {reply.status}, not {wanted}")]
        if self.job and reply.job != self.job:
            return not_accepted(reply) or [
                Problem(f"job {reply.job}", f"The job is {reply.job or 'absent'}, not {self.job}")
            ]
        expected_failure = self.job == "failed" or (statuses and not 200 <= (reply.status or 0) < 300)
        return [] if expected_failure else not_accepted(reply)

    def content_problems(self, reply: Reply, media: list[dict[str, Any]]) -> Iterator[Problem]:
        for pattern in _each(self.body):
            if not re.search(pattern, reply.text):
                yield Problem(f"body {pattern}", f"The body does not match '{pattern}'")
        for path, wanted in _paths(self.json):
            if (found := look_up(reply.document, path)) != wanted:
                shown = "absent" if found is ABSENT else in_short(found)
                yield Problem(f"json {path}", f"{path} is {shown}, not {in_short(wanted)}")
        if self.count not in (None, len(reply.media)) or (self.metadata and not reply.media):
            yield Problem(f"count {len(reply.media)}", f"The reply has {len(reply.media)} media, not {self.count or 1}")
        for key, wanted in self.metadata.items():
            for found in {facts.get(key) for facts in media}:
                if found != wanted and not (key == "rate" and found and abs(found - wanted) < 0.01):
                    yield Problem(f"{key} {found}", f"Its {key} is {found}, not {wanted}")

    def log_problems(self, log: str) -> Iterator[Problem]:
        for pattern in _each(self.log):
            if not re.search(pattern, log, re.MULTILINE):
                yield Problem(f"log {pattern}", f"No log line matches '{pattern}'")
        for pattern in _each(self.no_log):
            if match := re.search(pattern, log, re.MULTILINE):
                line = log[log.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
                yield Problem(f"no-log {pattern}", f"The log has: {shorten(line, 300)}")


def _each(patterns: Patterns) -> tuple[str, ...]:
    return (patterns,) if isinstance(patterns, str) else patterns


def _paths(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        yield from _paths(value, f"{prefix}{key}.") if isinstance(value, dict) and value else [(prefix + key, value)]
