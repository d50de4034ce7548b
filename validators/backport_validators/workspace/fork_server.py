"""A process that makes a recorded start's imports ahead of time. It runs `backport_fork_server.py`."""

import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from backport_validators.system.channel import Channel
from backport_validators.system.forks import Fork
from backport_validators.system.process import Process
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.orphans import mark_of, note_leader
from backport_validators.workspace.workspace import Workspace

_SHORTEST_STAGE = 0.5  # seconds
_MOST_STAGES = 8
_TIME_TO_CLEAN_UP = 2.0


def stages_of(steps: Sequence[Mapping[str, Any]]) -> list[int]:
    """Returns after how many of the recorded imports each checkpoint lies. Quick imports are not worth one."""
    least = max(_SHORTEST_STAGE, sum(step["seconds"] for step in steps) / _MOST_STAGES)
    depths, seconds = [], 0.0
    for depth, step in enumerate(steps, 1):
        seconds += step["seconds"]
        if seconds >= least:
            depths.append(depth)
            seconds = 0.0
    return [*depths, len(steps)] if depths and seconds >= _SHORTEST_STAGE else depths


class ForkServer:
    """Starts to import at once. It has an empty working directory, and no side's code on its path."""

    def __init__(self, workspace: Workspace, env: Mapping[str, str], record: Mapping[str, Any]) -> None:
        self.obstacle = ""  # why it has lost a checkpoint
        self.has_forked = False
        self._checkpoints = {depth: Channel() for depth in stages_of(record["steps"])}
        self._unready = list(self._checkpoints)
        sides = workspace.root.parent
        folder = Path(tempfile.mkdtemp(dir=sides))
        variables = {**workspace.project.variables, **env}
        variables |= workspace.overlay_variables(variables) | {mark_of(sides): "1", "PWD": str(folder)}
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(INJECTED / "site"), variables.get("PYTHONPATH")]))
        with ExitStack() as stack:
            ends = [stack.enter_context(channel.far_end()) for channel in self._checkpoints.values()]
            script = [workspace.project.interpreter.executable, INJECTED / "site" / "backport_fork_server.py", *ends]
            log = folder.with_suffix(".log")
            self.process = Process(list(map(str, script)), cwd=folder, env=variables, log=log, pass_fds=ends)
        note_leader(sides, self.process.handle)
        self._checkpoints[self._unready[0]].send({"record": record, "depths": self._unready})

    def wait_until_ready(self, timeout: float) -> int:
        """Returns how many imports its last checkpoint has made."""
        deadline = time.monotonic() + timeout
        while self._unready:
            channel = self._checkpoints[self._unready[0]]
            answer = channel.poll(self.process)
            if answer and not answer["obstacle"]:
                self._unready.pop(0)
            elif answer or channel.is_over or time.monotonic() > deadline:
                obstacle = answer["obstacle"] if answer else "the process that imports ahead of time did not finish"
                self.fall_back(self._unready[0] - 1, obstacle)
        return max(self._checkpoints, default=0)

    def fork(self, order: Mapping[str, Any]) -> Fork:
        self.has_forked = True
        return Fork(self.process, self._checkpoints[max(self._checkpoints)], order)

    def fall_back(self, imports: int, obstacle: str) -> None:
        """Gives up the checkpoints that have made more than so many imports."""
        self.obstacle = obstacle
        for depth in [depth for depth in self._checkpoints if depth > imports]:
            self._checkpoints.pop(depth).close()
        self._unready = [depth for depth in self._unready if depth <= imports]

    def end(self) -> None:
        is_importing = bool(self._unready)
        self.fall_back(0, self.obstacle)
        self.process.wait(0 if is_importing else _TIME_TO_CLEAN_UP)
        self.process.end()
