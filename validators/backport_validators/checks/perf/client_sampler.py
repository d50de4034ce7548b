"""Samples a user's benchmark command against each side's server."""

from backport_validators.api.client import calling
from backport_validators.checks.perf.command_sampler import CommandSampler
from backport_validators.checks.perf.service_sampler import ServiceSampler
from backport_validators.services.base import Call, Service, TimingOptions
from backport_validators.services.messages import Reply, Request, ServiceError

_LOG_LINES = 8


class ClientSampler(ServiceSampler):
    """Starts and pairs the servers as for requests. One run of the command takes the place of a request."""

    def __init__(self, commands: CommandSampler, server: str, alternate: bool | None) -> None:
        super().__init__(commands.plan, server, Request(), TimingOptions((), reads_log=False), alternate)
        self._commands = commands

    def close(self) -> None:
        super().close()
        self._commands.close()

    def _send(self, service: Service, call: Call | None = None) -> Reply:
        side, position = service.launch.side, service.log_position
        with calling(service, self.plan.contexts[side]):
            try:
                run = self._commands.run(side)
            except ServiceError as error:  # The tools count failed requests, and only the server says why they failed.
                if logged := service.log_since(position).splitlines()[-_LOG_LINES:]:
                    error.output = "\n".join([error.output, f"{service.name} logged:", *logged]).strip()
                raise
        return Reply("accepted", "", "", document=run.results, log=run.output, measured={"seconds": run.seconds})
