"""Samples a user's benchmark command against each side's server."""

from backport_validators.api.client import calling
from backport_validators.checks.perf.command_sampler import CommandSampler
from backport_validators.checks.perf.service_sampler import ServiceSampler
from backport_validators.services.base import Call, Service, TimingOptions
from backport_validators.services.messages import Reply, Request


class ClientSampler(ServiceSampler):
    """Starts and pairs the servers as for requests. One run of the command takes the place of a request."""

    def __init__(self, commands: CommandSampler, server: str, alternate: bool | None) -> None:
        super().__init__(commands.plan, server, Request(), TimingOptions((), reads_log=False), alternate)
        self._commands = commands

    def close(self) -> None:
        super().close()
        self._commands.close()

    def _send(self, service: Service, call: Call | None = None) -> Reply:
        side = service.launch.side
        with calling(service, self.plan.contexts[side]):
            run = self._commands.run(side)
        return Reply("accepted", "", "", document=run.results, log=run.output, measured={"seconds": run.seconds})
