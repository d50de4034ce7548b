"""A server of the project, on a free loopback port."""

import socket
import time
from contextlib import suppress

import psutil
from msgspec.structs import replace

from backport_evidence.model.run import Outcome
from backport_validators.services.base import Call, Service
from backport_validators.services.http_client import BrokenConnectionError, Exchange
from backport_validators.services.messages import Reply, Request, ServiceError
from backport_validators.services.specs import ServerSpec
from backport_validators.system.hardware import MemoryWatch
from backport_validators.workspace.executor import Executor, Launch, Variables
from backport_validators.workspace.workspace import Workspace

_QUIET_SECONDS = 0.1
_RECOVERY_SECONDS = 30  # It may still be busy with requests that a client gave up.
# These listen on behalf of a server in a container.
_FORWARDERS = ("docker", "com.docker", "rootless", "slirp4netns", "pasta", "conmon", "podman", "gvproxy")


class Server(Service):
    def __init__(self, name: str, spec: ServerSpec, workspace: Workspace, executor: Executor, env: Variables) -> None:
        self.name = name
        self._ready = spec.ready
        self._memory = MemoryWatch(workspace.project.hardware, env)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port: int = probe.getsockname()[1]
        command = ["/bin/sh", "-c", spec.run.replace("{port}", str(self._port))]
        env = {**env, "PORT": str(self._port)}
        folder = executor.new_folder(workspace)
        self.launch = Launch(executor, workspace, command, folder, shown=spec.run, env=env, shell=True)

    def start(self, timeout: float) -> None:
        self._memory.start()
        self.wait_until_ready(self._is_ready, timeout)
        self.launch.process.note_descendants()  # The first request may crash it, and leave its workers as orphans.
        self._require_own_port()
        self._let_log_settle()

    def send(self, request: Request, call: Call) -> Reply:
        position = self.log_position
        exchange = self.exchange(call.executor.timeout)
        try:
            reply = exchange.run(request, call)
        except TimeoutError:
            raise self.end_after_timeout(call.executor.timeout, "\n".join(exchange.lines)) from None
        except BrokenConnectionError:
            reply = self.reply_for_broken_connection("\n".join(exchange.lines))
        if call.timed is None or call.timed.reads_log:
            self._let_log_settle()
        return replace(reply, log=self.log_since(position), measured={"seconds": exchange.seconds})

    @property
    def port(self) -> int:
        return self._port

    def require_serving(self) -> None:
        """Raises if it has crashed since it was ready. It may outlive its engine, so it must be ready still."""
        process, deadline = self.launch.process, time.monotonic() + _RECOVERY_SECONDS
        while process.running() and time.monotonic() < deadline:
            if self._is_ready():
                return
            process.wait(_QUIET_SECONDS)
        finished = self.launch.end()
        ending = "stopped answering" if finished.exit_code is None else finished.ending
        raise ServiceError(Outcome.UNAVAILABLE, f"{self.name} {ending} while the check ran.", finished.tail())

    @property
    def peak_memory(self) -> int | None:
        self._memory.sample()
        return self._memory.peak

    @property
    def device_memory(self) -> int | None:
        return self._memory.in_use()

    def exchange(self, timeout: float) -> Exchange:
        return Exchange(self._port, timeout, self.launch.process.running)

    def stop(self) -> None:
        self._memory.stop()
        super().stop()

    def _is_ready(self) -> bool:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._port)):
                return False
        if self._ready is None or self.exchange(5).is_ok(self._ready):
            return True
        time.sleep(0.2)
        return False

    def _require_own_port(self) -> None:
        """Raises if another process has the port. It was free when we chose it, but a server may bind it late."""
        listeners = []
        with suppress(psutil.Error, OSError):  # macOS tells only root.
            listening = (found for found in psutil.net_connections("tcp") if found.status == psutil.CONN_LISTEN)
            pids = (found.pid for found in listening if found.laddr and found.laddr.port == self._port and found.pid)
            listeners = [(process, process.name()) for process in map(psutil.Process, pids)]
        for process, name in listeners:
            if not (self.launch.process.owns(process) or name.startswith(_FORWARDERS)):
                message = f"Another process, {name} ({process.pid}), listens on the port of {self.name}."
                raise ServiceError(Outcome.NOT_RUN, f"{message} Run it again.", self.launch.end().tail())

    def _let_log_settle(self) -> None:
        """Waits until the log is quiet. Workers log after the reply has gone, and those lines belong to it."""
        deadline = time.monotonic() + 20 * _QUIET_SECONDS
        size = -1
        while size != self.log_position and time.monotonic() < deadline:
            size = self.log_position
            time.sleep(_QUIET_SECONDS)
