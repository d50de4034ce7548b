"""What the kinds that talk to a server or a pipeline share."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.services.base import Call, Service
from backport_validators.services.messages import Reply, Request, ServiceError

# Each yields one observation, whose id and group the probe fills in.
Cases = Mapping[str, Callable[[], Observation]]
_LOG_LINES = 8


class ServiceCheck(Check, kw_only=True, frozen=True):
    server: str | None = None
    pipeline: str | None = None
    request: Request = Request()
    endpoint: str | None = None
    proves: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.validate_services()
        if self.services and (self.env or self.gpus is not None):
            raise ValueError("checks share their server or pipeline, so `env` and `gpus` belong in its table")
        if self.base_request.endpoint and not self.server:
            raise ValueError("a pipeline has no endpoint; give its inputs as `request = { json = { ... } }`")

    def validate_services(self) -> None:
        if len(self.services) != 1:
            raise ValueError("it needs either `server` or `pipeline`")
        if self.server and not self.base_request.endpoint:
            raise ValueError("it needs an `endpoint`")

    @property
    def services(self) -> tuple[str, ...]:
        named = (("server", self.server), ("pipeline", self.pipeline))
        return tuple(f"{section} {name}" for section, name in named if name is not None)

    @property
    def base_request(self) -> Request:
        return replace(self.request, endpoint=self.endpoint) if self.endpoint else self.request

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        return Session(self, context).observe(only)

    def cases(self, session: "Session") -> Cases:
        raise NotImplementedError


class Session:
    """One check on one side."""

    def __init__(self, check: ServiceCheck, context: CheckContext) -> None:
        self.context = context
        self._check = check
        self._numbers = count(1)

    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        whole = Observation(f"({' and '.join(self._check.services)})", Outcome.PASSED, container=True)
        try:
            cases = [(name, case) for name, case in self._check.cases(self).items() if only is None or name in only]
            for name in self._check.services:
                self.service(name).launch.verify_imports(self.context.executor)
        except ServiceError as error:
            return [replace(whole, outcome=error.outcome, detail=str(error), output=error.output)]
        self.context.executor.progress.started(self.context.name, self.context.workspace.label)
        observations = []
        for done, (name, case) in enumerate(cases):
            self.context.executor.progress.advanced(done, len(cases))
            try:
                seen = case()
            except ServiceError as error:
                seen = Observation("", error.outcome, str(error), error.output)
            claimed = seen.claimed or self._check.proves is not None
            observations.append(replace(seen, id=name, group=name, claimed=claimed))
        return [*observations, whole]

    def service(self, name: str | None = None) -> Service:
        return self.context.service(name or self._check.services[0])

    def send(self, request: Request, to: str | None = None, **probe: Any) -> Reply:
        """`probe` is for pipelines."""
        target = self.service(to)
        call = Call(self.context.executor, self.new_stem(), self.context.services.locate)
        reply = target.send(request, call, **probe)
        target.launch.verify_imports(self.context.executor)
        for part in reply.unseen:
            self.context.remark(f"A part of a result was not looked at: {part}.")
        self.context.executor.note_memory(self.context.workspace, target.peak_memory)
        return reply

    def new_stem(self) -> Path:
        return self._folder / str(next(self._numbers))

    @cached_property
    def _folder(self) -> Path:
        return self.context.new_folder()


def observed(reply: Reply, problems: Iterable[Problem], detail: str, **more: Any) -> Observation:
    """`detail` is for a pass. A failure shows its problems, and the end of what was logged meanwhile."""
    found = tuple(problems)
    if not found:
        return Observation("", Outcome.PASSED, detail, reply.summary, **more)
    log = "\n".join(reply.log.splitlines()[-_LOG_LINES:])
    return Observation("", Outcome.FAILED, "", f"{reply.summary}\n\n{log}".strip(), found, **more)


def not_accepted(reply: Reply) -> list[Problem]:
    """Raises where the server does not know the route or the caller, which is no old failure to live with."""
    if reply.status in (401, 403, 404, 405):
        raise ServiceError(Outcome.UNAVAILABLE, f"The server answered {reply.refusal}", reply.summary)
    if reply.result == "accepted":
        return []
    # A bare 500 tells one crash from another only in the log.
    raised = re.findall(r"\b(\w+(?:Error|Exception)):", reply.log) if reply.result == "error" else []
    key = " ".join([reply.how, re.sub(r"[0-9][0-9a-f-]*", "", reply.message), *sorted(set(raised))])
    return [Problem(key, f"{'Rejected' if reply.result == 'rejected' else 'Failed'} with {reply.refusal}")]


def unclear_rejection(reply: Reply, reason: str, if_accepted: str) -> list[Problem]:
    if reply.result == "accepted":
        return [Problem("accepted", if_accepted)]
    not_accepted(reply)
    if reply.result == "error":
        return [Problem(f"error {reply.how}", f"Not a client error, but {reply.refusal}")]
    if not re.search(reason, reply.message, re.IGNORECASE):
        return [Problem("unexplained", f"Rejected without saying why, with {reply.refusal}")]
    return []


def decoded(reply: Reply) -> tuple[list[dict[str, Any]], list[Problem]]:
    """The metadata of each of a reply's media, and what cannot be decoded."""
    if not reply.media:
        return [], []
    from backport_validators.media.decoding import UndecodableError, describe, interpret

    try:
        return [describe(interpret(media)) for media in reply.media], []
    except UndecodableError as error:
        return [], [Problem("undecodable", f"The reply came, but {error}")]


def require_pattern(pattern: str, key: str, groups: int = 0) -> None:
    try:
        found = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"{key} is not a regular expression: {error}") from error
    if found < groups:
        raise ValueError(f"{key} needs {'a group' if groups == 1 else f'{groups} groups'} in parentheses")
