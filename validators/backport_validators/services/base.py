"""What a running server and a loaded pipeline have in common."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from backport_evidence.model.run import Outcome
from backport_validators.services.messages import Reply, Request, ServiceError
from backport_validators.services.observer import Observer
from backport_validators.system.process import LARGEST_LOG, read_log
from backport_validators.workspace.executor import Executor, Launch


class TimingOptions(NamedTuple):
    """Asks for `seconds` in the reply's `measured`, and for as little else as possible."""

    components: tuple[str, ...]  # of a pipeline; their seconds are `stages`
    reads_log: bool
    profiled: bool = False  # asks a pipeline for the seconds of its `kernels`, which slows the call


class Call(NamedTuple):
    """What a service needs in order to send one request."""

    executor: Executor
    stem: Path  # the files of its reply are named after this
    locate: Callable[[str], Path]  # finds a file that the request names
    timed: TimingOptions | None = None


class Service:
    name: str
    launch: Launch
    devices: tuple[str, ...] = ()  # the accelerators that it was handed
    observer: Observer  # Only one that checks share has it, so that nothing disturbs one that is timed.

    @property
    def peak_memory(self) -> int | None:
        """The most bytes that it has held on the accelerator since it started."""
        raise NotImplementedError

    @property
    def device_memory(self) -> int | None:
        """The bytes in use on its accelerators now, or for a pipeline the peak of its latest call."""
        raise NotImplementedError

    def start(self, timeout: float) -> None:
        """Returns once it is ready. The caller stops it, whatever happens."""
        raise NotImplementedError

    def send(self, request: Request, call: Call) -> Reply:
        raise NotImplementedError

    def stop(self) -> None:
        self.launch.end()

    @property
    def log_position(self) -> int:
        return self.launch.process.log.stat().st_size

    def log_since(self, position: int) -> str:
        return read_log(self.launch.process.log, position)

    def require_searchable_log(self, position: int) -> None:
        """Raises if the log since `position` is so long that `log_since` would give only its end."""
        if self.log_position - position > LARGEST_LOG:
            message = f"{self.name} logged over {LARGEST_LOG // 2**20} MiB, which is too much to search."
            raise ServiceError(Outcome.NOT_RUN, f"{message} Lower its log level.")

    def wait_until_ready(self, is_ready: Callable[[], bool], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not is_ready():
            if not self.launch.process.running():
                finished = self.launch.end()
                last = finished.tail().strip().rpartition("\n")[2]
                message = f"{self.name} {finished.ending} before it was ready{': ' + last if last else '.'}"
                raise ServiceError(Outcome.UNAVAILABLE, message, finished.tail())
            if time.monotonic() > deadline:
                message = f"{self.name} was not ready after {timeout:g} s. If it needs longer, raise `ready-timeout`."
                raise ServiceError(Outcome.UNAVAILABLE, message, self.launch.end().tail())
            time.sleep(0.02)

    def end_after_timeout(self, timeout: float, asked: str) -> ServiceError:
        """Ends the service, which may still be busy with that request, and returns the error to raise."""
        output = f"{asked}\n\n{self.launch.end().tail()}"
        return ServiceError(Outcome.TIMED_OUT, f"{self.name} gave no result in {timeout:g} s.", output)

    def reply_for_broken_connection(self, asked: str) -> Reply:
        self.launch.process.wait(1)
        if self.launch.process.running():
            return Reply("error", "a broken connection", f"{asked}\n→ no answer")
        finished = self.launch.end()
        return Reply("error", "a crash", f"{asked}\n\n{finished.tail()}", message=f"{self.name} {finished.ending}")
