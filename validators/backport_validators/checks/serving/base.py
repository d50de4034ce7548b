"""The base class of the kinds that send requests to a service."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.services.base import Call
from backport_validators.services.messages import Reply, Request, ServiceError

Cases = Mapping[str, Callable[[], Observation]]  # By id. Each gives one observation, whose id is filled in later.


class ServiceCheck(Check, kw_only=True, frozen=True):
    """Every kind that sends requests to a server or calls a pipeline has these settings too."""

    is_model_check: ClassVar[bool] = True

    server: str | None = None  #: Names the `[server.NAME]` table of the server to ask.
    pipeline: str | None = None  #: Names the `[pipeline.NAME]` table of the pipeline to call.
    request: Request = Request()  #: What the check sends. `timeout` holds for each request, with its job.
    endpoint: str | None = None  #: Short for `request.endpoint`.
    proves: int | None = None  #: The check shows the fix of this pull request, so it should fail on base.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.validate_services()
        if self.services and not self.has_own_process and (self.env or self.gpus is not None):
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
    def has_own_process(self) -> bool:
        """Whether a command of its own, which `env` and `gpus` are for, runs beside the server."""
        return bool(getattr(self, "run", None))

    @property
    def base_request(self) -> Request:
        return replace(self.request, endpoint=self.endpoint) if self.endpoint else self.request

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        whole = Observation(f"({' and '.join(self.services)})", Outcome.PASSED, container=True)
        session = Session(context, self.services[0])
        try:
            cases = self.cases(session)
            for name in self.services:
                context.service(name).launch.environment.verify_imports(context.executor)
            context.executor.progress.started(context.name, context.workspace.label)
            context.workspace.line_log.read()  # What ran at the start belongs to no case.
            observations = list(self.try_cases(session, cases, only))
        except ServiceError as error:
            return [replace(whole, outcome=error.outcome, detail=str(error), output=error.output)]
        return [*(replace(seen, claimed=seen.claimed or self.proves is not None) for seen in observations), whole]

    def try_cases(self, session: "Session", cases: Cases, only: Collection[str] | None) -> Iterator[Observation]:
        names = [name for name in cases if only is None or name in only]
        for done, name in enumerate(names):
            session.context.executor.progress.advanced(done, len(names))
            yield session.try_case(name, cases[name])

    def cases(self, session: "Session") -> Cases:
        """Returns the things to try. A kind implements this in the place of `observe`."""
        raise NotImplementedError


class Session:
    """Sends one check's requests on one side, and keeps the files of the replies."""

    def __init__(self, context: CheckContext, service_name: str) -> None:
        self.context = context
        self.service_name = service_name
        self._numbers = count(1)

    def send(self, request: Request, to: str | None = None, **probe: Any) -> Reply:
        """Sends a request to the check's first service, or `to` another. `probe` is as in `Pipeline.send`."""
        workspace, executor, services = self.context
        service = self.context.service(to or self.service_name)
        reply = service.send(request, Call(executor, self.new_stem(), services.locate), **probe)
        service.launch.environment.verify_imports(executor)
        for part in reply.unseen:
            self.context.remark(f"A part of a result was not looked at: {part}.")
        executor.note_memory(workspace, service.peak_memory)
        return reply

    def try_case(self, name: str, observe: Callable[[], Observation]) -> Observation:
        """Returns the case's observation, and credits it with the changed lines that have run meanwhile."""
        try:
            seen = observe()
        except ServiceError as error:
            seen = Observation("", error.outcome, str(error), error.output)
        self.context.workspace.line_log.read(name)
        return replace(seen, id=name, group=name)

    def new_stem(self) -> Path:
        return self._folder / str(next(self._numbers))

    @cached_property
    def _folder(self) -> Path:
        return self.context.new_folder()
