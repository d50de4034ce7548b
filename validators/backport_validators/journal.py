"""Starts a check's processes, and keeps their commands and logs."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from backport_evidence.runs import CheckResult, Execution
from backport_validators.process import Finished, run_process
from backport_validators.workspace import Workspace


class Progress(Protocol):
    def started(self, check: str, side: str) -> None: ...

    def advanced(self, done: int, total: int) -> None: ...

    def finished(self, result: CheckResult) -> None: ...


class Journal:
    def __init__(
        self, check: str, run_folder: Path, env: Mapping[str, str], timeout: float, progress: Progress
    ) -> None:
        self.run_folder = run_folder
        self.timeout = timeout
        self.progress = progress
        self.executions: list[Execution] = []
        self.remarks: list[str] = []
        self.warnings: dict[str, str] = {}  # what was left unchecked, and why
        self.check = check
        self._env = env
        self._folders = 0

    def new_folder(self, workspace: Workspace) -> Path:
        """Each process has a folder of its own, so that no result file can be an old one."""
        self._folders += 1
        folder = self.run_folder / "checks" / self.check / f"{self._folders}-{workspace.side}"
        folder.mkdir(parents=True)
        return folder

    def run_shell(self, workspace: Workspace, script: str) -> Finished:
        return self.run(workspace, ["/bin/sh", "-c", script], self.new_folder(workspace), shown=script)

    def run(
        self,
        workspace: Workspace,
        command: Sequence[str],
        folder: Path,
        *,
        shown: str,
        env: Mapping[str, str] | None = None,
        on_tick: Callable[[], None] | None = None,
        read_only: bool = False,
    ) -> Finished:
        """`shown` is the command as a report gives it; the exact one is kept beside the log."""
        self.progress.started(self.check, workspace.label)
        workspace.start_clean(will_write=not read_only)
        with tempfile.TemporaryDirectory(dir=workspace.root.parent, ignore_cleanup_errors=True) as proofs:
            inherited = {**workspace.project.variables, **self._env}
            added = {
                **(env or {}),
                **workspace.isolation.variables(inherited, Path(proofs)),
                "PWD": str(workspace.root),
            }
            exact = {"command": command, "cwd": str(workspace.root), "env": {**self._env, **added}}
            (folder / "command.json").write_text(json.dumps(exact, indent=2) + "\n")
            log = folder / "output.log"
            finished = run_process(
                command, cwd=workspace.root, env=inherited | added, log=log, timeout=self.timeout, on_tick=on_tick
            )
            relative = folder.relative_to(self.run_folder).as_posix()
            self.executions.append(Execution(workspace.label, shown, relative, finished.exit_code, finished.seconds))
            if own := workspace.isolation.verify(Path(proofs)):
                self.remarks.append(f"{workspace.side} imported {', '.join(sorted(own))} from its own tree.")
        return finished
