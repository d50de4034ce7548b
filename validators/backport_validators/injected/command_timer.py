"""Times the commands of both sides, from one call site. Orders and answers are lines of JSON on a socket.

It is a process of its own, and a small one, because a child's peak memory starts at that of its parent.

usage: command_timer.py SOCKET_DESCRIPTOR
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any


def run(script: str, folder: str, env: dict[str, str], log: str) -> dict[str, Any]:
    os.chdir(folder)
    env = {**os.environ, **env}
    with open(log, "wb") as output:
        redirections = [(os.POSIX_SPAWN_DUP2, output.fileno(), descriptor) for descriptor in (1, 2)]
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        started = time.perf_counter()
        child = os.posix_spawn(
            "/bin/sh", ["sh", "-c", script], env, file_actions=redirections, setpgroup=0, setsigdef=ignored_by_python
        )
        _, status, usage = os.wait4(child, 0)
        seconds = time.perf_counter() - started
    # What it left running would slow the next sample.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"code": os.waitstatus_to_exitcode(status), "seconds": seconds, "memory": memory}


def main(descriptor: int) -> int:
    """Runs each order. The report shows this process for the command, so it exits as a failed run did."""
    os.set_inheritable(descriptor, False)
    code = 0
    with open(descriptor, "rb") as orders:
        for line in orders:
            answer = run(**json.loads(line))
            code = answer["code"] or code
            os.write(descriptor, json.dumps(answer).encode() + b"\n")
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
