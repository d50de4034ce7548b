"""Reads the Action's inputs and its event. Titles and labels come from the API, since the event's may be outdated."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from backport.action.slash_command import parse_command
from backport.record.state import Resolve
from backport_evidence.errors import RefusedError


class _Head(Struct):
    sha: str


class _Pull(Struct):
    number: int
    head: _Head


class _Repository(Struct):
    default_branch: str


class _Issue(Struct):
    number: int
    pull_request: dict[str, Any] | None = None  # An issue that is no PR lacks it.


class _User(Struct):
    login: str


class _Comment(Struct):
    id: int
    user: _User
    body: str = ""


class Event(Struct):
    repository: _Repository
    pull_request: _Pull | None = None
    # Of a comment:
    issue: _Issue | None = None
    comment: _Comment | None = None
    # Of a push:
    ref: str = ""
    before: str | None = None
    after: str | None = None


class ActionInputs(Struct):
    step: Literal["pick", "validate", "post"]
    folder: Path  # for the bundles and the report, which action.yml carries between the jobs
    event: Event
    pr: int | None = None
    onto: str = ""
    resolve: Resolve = "suggest"
    signoff: bool = False
    with_conflict: bool = False
    shard: str = "1/1"
    install: bool = False
    serve: str = ""

    @property
    def serve_options(self) -> list[str]:
        return [f"--serve={line.strip()}" for line in self.serve.splitlines() if line.strip()]

    @property
    def command(self) -> list[str] | None:
        """The releases that the event's comment names, if it is a command on a PR."""
        comment, issue = self.event.comment, self.event.issue
        on_pr = self.event.pull_request or (issue and issue.pull_request is not None)
        return parse_command(comment.body) if comment and on_pr else None

    @property
    def default_branch(self) -> str:
        return self.event.repository.default_branch

    @property
    def number(self) -> int:
        if self.pr:
            return self.pr
        if self.event.pull_request:
            return self.event.pull_request.number
        if self.event.issue and self.event.issue.pull_request is not None:
            return self.event.issue.number
        raise RefusedError("This event is not about a PR.", hint="Name one with the input `pr`.")


def read_inputs() -> ActionInputs:
    if "GITHUB_EVENT_PATH" not in os.environ:
        raise RefusedError("This is not a job of GitHub Actions.", hint="Elsewhere, use the `backport` command.")
    given = {name: os.environ.get(f"INPUT_{name.upper()}", "").strip() for name in ActionInputs.__struct_fields__}
    try:
        event = msgspec.json.decode(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        values = {name: value for name, value in given.items() if value} | {"event": event}
        return msgspec.convert(values, ActionInputs, strict=False, dec_hook=lambda shape, value: shape(value))
    except msgspec.DecodeError as error:
        raise RefusedError(f"An input is wrong: {error}.", hint="action.yml lists the inputs.") from error
