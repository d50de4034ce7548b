"""Has a waiting process fork, and follows the fork as if it were our own child."""

import signal
import subprocess
import time
from collections.abc import Mapping
from typing import Any

from backport_validators.system.channel import Channel
from backport_validators.system.process import Process


class Fork:
    """Has as much of `subprocess.Popen` as `Process` needs. Raises ChildProcessError if the `server` is gone."""

    def __init__(self, server: Process, channel: Channel, order: Mapping[str, Any]) -> None:
        self._server = server
        self._channel = channel
        self._exit_code: int | None = None
        channel.send(dict(order))
        while (answer := channel.poll(server)) is None and not channel.is_over:
            pass
        if not answer or "pid" not in answer:
            raise ChildProcessError
        self.pid: int = answer["pid"]

    def poll(self) -> int | None:
        return self._listen(0)

    def wait(self, timeout: float | None = None) -> int:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while (code := self._listen(0.02)) is None:
            if timeout is not None and time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("fork", timeout)
        return code

    def _listen(self, patience: float) -> int | None:
        if self._exit_code is None:
            if answer := self._channel.poll(self._server, patience):
                self._exit_code = answer["exit_code"]
            elif self._channel.is_over:  # The server was killed, and nobody can tell how the fork ends.
                self._exit_code = -signal.SIGKILL
        return self._exit_code
