"""Runs a user's own command against one of the configured servers."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome
from backport_validators.api.check import Check
from backport_validators.api.context import CheckContext
from backport_validators.services.base import Service
from backport_validators.services.messages import ServiceError
from backport_validators.workspace.executor import ADDRESS_PLACEHOLDER

if TYPE_CHECKING:
    from backport_validators.services.server import Server


class ClientCheck(Check, kw_only=True, frozen=True):
    """A kind whose command may be a server's client. It wraps its work in `observe_as_client`."""

    #: This `[server.NAME]` runs meanwhile, and its address replaces `{url}` and `{port}` in `run`, `args` and `env`.
    server: str | None = None

    @property
    def services(self) -> tuple[str, ...]:
        return () if self.server is None else (f"server {self.server}",)

    @property
    def new_keys(self) -> tuple[str, ...]:
        return (*super().new_keys, "server")


def require_address(check: Check, *command: str) -> None:
    """Raises ValueError if the check has a server, and its command would not learn where that is."""
    if check.services and not any(map(ADDRESS_PLACEHOLDER.search, (*command, *check.env.values()))):
        raise ValueError("the server's port differs in each run, so write {url} or {port} in the command or in `env`")


def observe_as_client(
    check: Check, context: CheckContext, observe: Callable[[], list[Observation]]
) -> list[Observation]:
    """Calls `observe` while the check's server, if it has one, is running.

    If the server does not start or does not last, that is the only observation. Its clients would fail alike on both
    sides, or not notice.
    """
    if not check.services:
        return observe()
    whole = Observation(f"({check.services[0]})", Outcome.PASSED, container=True)
    try:
        server = context.service(check.services[0])
        with calling(server, context) as port:
            context.workspace.line_log.read()  # What ran at the start belongs to no test.
            observations = observe()
        context.executor.note_memory(context.workspace, server.peak_memory)
    except ServiceError as error:
        return [replace(whole, outcome=error.outcome, detail=str(error), output=error.output)]
    return [whole, *_without_port(observations, port)]


@contextmanager
def calling(service: Service, context: CheckContext) -> Iterator[int]:
    """Gives the server's address to the check's processes. Raises ServiceError if it no longer serves afterwards."""
    server, executor = cast("Server", service), context.executor
    executor.server_port = server.port
    try:
        yield server.port
    except ServiceError:
        server.require_serving()  # Its crash is the better reason.
        raise
    finally:
        executor.server_port = None
    server.require_serving()
    server.launch.environment.verify_imports(executor)


def _without_port(observations: Iterable[Observation], port: int) -> Iterator[Observation]:
    """Takes the port out of what failures are compared by, since each side has its own."""

    def masked(text: str) -> str:
        return re.sub(rf"\b{port}\b", "{port}", text)

    for seen in observations:
        problems = (
            replace(problem, key=masked(problem.key), messages=tuple(map(masked, problem.messages)))
            for problem in seen.problems
        )
        yield replace(seen, problems=tuple(problems))
