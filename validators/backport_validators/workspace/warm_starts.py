"""Decides whether a start of pytest is cold, or a fork of a process that has imported its third-party packages.

The first start is cold, and records those imports. A `ForkServer` repeats them meanwhile. A fork counts only if it
has asked for the same imports, in the same order and under the same conditions, before its first test.
"""

import json
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from backport_evidence.text import count
from backport_validators.system.process import Finished, Process
from backport_validators.workspace.fork_server import ForkServer, stages_of
from backport_validators.workspace.workspace import Workspace

_MOST_SERVERS = 3  # Each costs as much as a cold start.
_log = logging.getLogger(__name__)


class Start:
    """One start of `python -m pytest`. This one is cold."""

    def process(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> Process:
        return Process(command, cwd=cwd, env=env, log=log)

    def tick(self) -> None:
        """Is called now and then while it runs."""

    def counts(self, finished: Finished) -> bool:
        """Whether what it did stands. If not, pytest must be started again."""
        return True


class WarmStarts:
    """The fork servers of a group of checks, one for each check and set of packages."""

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled
        self._servers: dict[Hashable, ForkServer] = {}
        self._records: dict[Hashable, dict[str, Any]] = {}  # those that have no server yet
        self._reasons: dict[Hashable, str] = {}  # why there will be no server
        self._forked: set[Hashable] = set()
        self._servers_left = _MOST_SERVERS

    def prepare(self, check: str, workspace: Workspace, env: Mapping[str, str], request: str, timeout: float) -> Start:
        """Returns the next start of a check's pytest. `request` tells it from those that run other tests."""
        key = check, workspace.overlay and workspace.overlay.folder
        run = check, workspace.root, workspace.label, request
        start, reason = Start(), self._obstacle(workspace) or self._reasons.get(key)
        if run in self._forked and not reason:
            reason = "it repeats a run to see what varies, and forks share their hash seed and addresses"
        if not reason:
            self._serve(key, workspace, env)
            server = self._servers.get(key)
            if server and (imports := server.wait_until_ready(timeout)):
                stopped = f" It has no more, because {server.obstacle}." if server.obstacle else ""
                after = count(imports, "import")
                _log.debug("%s: pytest is forked on %s, after %s.%s", check, workspace.label, after, stopped)
                return _WarmStart(server, _new_file(workspace), partial(self._forked.add, run))
            reason = server.obstacle if server else "its imports are not known yet"
            if server:
                self._servers.pop(key).end()
            if self._servers_left and (not server or server.has_forked):  # Other tests may have other imports.
                start = _RecordedStart(_new_file(workspace), partial(self._learn, key, workspace, env))
            else:
                self._reasons[key] = reason
        _log.debug("%s: pytest starts cold on %s, because %s", check, workspace.label, reason)
        return start

    def close(self) -> None:
        while self._servers:
            self._servers.popitem()[1].end()
        self._servers_left = _MOST_SERVERS

    def _obstacle(self, workspace: Workspace) -> str:
        if not self._enabled:
            return "--cold was given"
        if sys.platform != "linux":
            return "forking is safe only on Linux"
        if any((workspace.root / root / "sitecustomize.py").exists() for root in workspace.layout.roots):
            return "the project has a sitecustomize.py"
        return ""

    def _learn(self, key: Hashable, workspace: Workspace, env: Mapping[str, str], record: dict[str, Any]) -> None:
        if not stages_of(record["steps"]):
            self._reasons[key] = record["end"] or "its imports are quick"
            return
        if record["end"]:
            _log.debug("only %d imports can be made ahead of time, because %s", len(record["steps"]), record["end"])
        self._records[key] = record
        if len(os.sched_getaffinity(0)) > 1:  # With one CPU it would hold up the tests, and may never be needed.
            self._serve(key, workspace, env)

    def _serve(self, key: Hashable, workspace: Workspace, env: Mapping[str, str]) -> None:
        if record := self._records.pop(key, None):
            self._servers_left -= 1
            self._servers[key] = ForkServer(workspace, env, record)


class _RecordedStart(Start):
    def __init__(self, record: Path, learn: Callable[[dict[str, Any]], None]) -> None:
        self._record = record
        self._learn = learn

    def process(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> Process:
        return super().process(command, cwd, {**env, "BACKPORT_RECORD_IMPORTS": str(self._record)}, log)

    def tick(self) -> None:
        if self._record.exists():
            record = json.loads(self._record.read_text(encoding="utf-8"))
            self._record.unlink()
            self._learn(record)

    def counts(self, finished: Finished) -> bool:
        self.tick()
        return True


class _WarmStart(Start):
    def __init__(self, server: ForkServer, report: Path, note_fork: Callable[[], None]) -> None:
        self._server = server
        self._report = report
        self._note_fork = note_fork
        self._is_forked = False

    def process(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Path) -> Process:
        order = {"arguments": command[3:], "cwd": cwd, "log": log, "report": self._report}
        try:
            fork = Process.forked(self._server.process, lambda own: self._server.fork(order | {"env": own}), env, log)
        except ChildProcessError:
            self._server.fall_back(0, "the process that imports ahead of time has died")
            return super().process(command, cwd, env, log)
        self._is_forked = True
        return fork

    def counts(self, finished: Finished) -> bool:
        if not self._is_forked or finished.exit_code is None:
            return True
        try:
            repeated, reason = json.loads(self._report.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            repeated, reason = 0, f"the fork {finished.ending} before pytest began"
        if reason:
            _log.debug("the fork is abandoned, because %s", reason)
            self._server.fall_back(repeated, reason)
        else:
            self._note_fork()
        return not reason


def _new_file(workspace: Workspace) -> Path:
    """Names a file that goes with the worktrees. A record holds the environment, so no run may keep it."""
    return Path(tempfile.mkdtemp(dir=workspace.root.parent)) / "imports.json"
