"""Starts a check's processes, and keeps their commands, logs and files."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from backport_evidence.errors import ExternalError
from backport_evidence.model.run import Artifact, CheckResult, Execution
from backport_validators.system.disk_cache import DiskCache
from backport_validators.system.pipes import with_pipe_status
from backport_validators.system.process import Finished, Process
from backport_validators.workspace.budget import Budget
from backport_validators.workspace.orphans import note_leader
from backport_validators.workspace.python_wrappers import wrapper_variables
from backport_validators.workspace.warm_starts import Start, WarmStarts
from backport_validators.workspace.workspace import Workspace

Variables = Mapping[str, str]
ADDRESS_PLACEHOLDER = re.compile(r"(?<!\$)\{(url|port)\}")  # With a dollar sign it is the shell's variable.
_LEAST_ROOM = 2**20


class Progress(Protocol):
    def announce(self, text: str) -> None: ...

    def started(self, check: str, side: str) -> None: ...

    def advanced(self, done: int, total: int, seconds_left: float | None = None) -> None: ...

    def finished(self, result: CheckResult) -> None: ...


class Executor:
    def __init__(
        self,
        check: str,
        run_folder: Path,
        env: Variables,
        timeout: float,
        progress: Progress,
        *,
        warm_starts: WarmStarts | None = None,
        budget: Budget | None = None,
        cache: DiskCache | None = None,
    ) -> None:
        self.warm_starts = warm_starts or WarmStarts(enabled=False)
        self.budget = budget or Budget()
        self.cache = cache
        self.check = check
        self.run_folder = run_folder
        self.env = env
        self.timeout = timeout
        self.progress = progress
        self.executions: list[Execution] = []
        self.artifacts: list[Artifact] = []
        self.peak_memory: dict[str, int] = {}  # on the accelerator, in bytes, by side
        self.remarks: list[str] = []
        self.warnings: dict[str, str] = {}  # what was left unchecked, and why
        self.deselected_tests: list[str] = []  # as in a `CheckResult`
        self.server_port: int | None = None  # while its processes are a server's clients
        self._folders = 0

    def announce(self, text: str) -> None:
        """Tells the user how this check is getting on."""
        self.progress.announce(f"{self.check}: {text}")

    def new_folder(self, workspace: Workspace) -> Path:
        """Makes a folder for one process, so that none of its result files can be an old one."""
        self._folders += 1
        folder = self.run_folder / "checks" / self.check / f"{self._folders}-{workspace.side}"
        folder.mkdir(parents=True)
        return folder

    def keep(self, *files: Path) -> None:
        """Lists files of the run's folder in the evidence."""
        for file in files:
            self.artifacts.append(Artifact(file.relative_to(self.run_folder).as_posix(), file.stat().st_size))

    def collect(self, workspace: Workspace, patterns: Iterable[str]) -> None:
        """Copies a side's files that match these patterns into the run's folder, and keeps them."""
        for pattern in patterns:
            files = sorted(file for file in workspace.root.glob(pattern) if file.is_file() and not file.is_symlink())
            if not files:
                self.remarks.append(f"No artifact matches {pattern} on {workspace.side}.")
            for file in files:
                copy = self.run_folder / "checks" / self.check / workspace.side / file.relative_to(workspace.root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                self.keep(shutil.copyfile(file, copy))

    def note_memory(self, workspace: Workspace, used: int | None) -> None:
        if used:
            self.peak_memory[workspace.side] = max(used, self.peak_memory.get(workspace.side, 0))

    def join_repeats(self) -> None:
        """Lists a command that was started again and again only once, with all its time and its last log."""
        joined: dict[tuple[str, str, int | None], Execution] = {}
        for execution in self.executions:
            key = execution.side, execution.command, execution.exit_code
            if earlier := joined.get(key):
                execution = replace(execution, seconds=execution.seconds + earlier.seconds)
                shutil.rmtree(self.run_folder / earlier.folder)
            joined[key] = execution
        self.executions[:] = joined.values()

    def forget_last(self) -> None:
        """Takes the last process out of the evidence."""
        shutil.rmtree(self.run_folder / self.executions.pop().folder)

    def run_shell(self, workspace: Workspace, script: str, env: Variables | None = None) -> Finished:
        command = ["/bin/sh", "-c", script]
        if rewritten := with_pipe_status(script):
            if bash := shutil.which("bash", path=workspace.project.variables.get("PATH")):
                command = [bash, "--posix", "-c", rewritten]
            else:
                self.warnings["(pipe)"] = "Its pipe hides the command's exit code. Install bash, or take the pipe out."
        return self.run(workspace, command, self.new_folder(workspace), shown=script, env=env, shell=True)

    def run(
        self,
        workspace: Workspace,
        command: Sequence[str],
        folder: Path,
        *,
        shown: str,
        env: Variables | None = None,
        on_tick: Callable[[], bool | None] | None = None,
        read_only: bool = False,
        shell: bool = False,
        start: Start | None = None,
    ) -> Finished:
        """Raises OutOfTimeError if the budget ends first. With True, `on_tick` stops the process."""
        self.budget.require_time()
        self.progress.started(self.check, workspace.label)
        workspace.start_clean(will_write=not read_only)
        command = list(map(self.with_address, command))
        env = {name: self.with_address(value) for name, value in {**self.env, **(env or {})}.items()}
        launch = Launch(self, workspace, command, folder, shown=shown, env=env, shell=shell, start=start)
        try:
            launch.process.wait(min(self.timeout, self.budget.left), on_tick)
        finally:
            finished = launch.end()
        if finished.exit_code is None and not finished.was_stopped:
            self.budget.require_time()
        launch.environment.verify_imports(self)
        if shell and finished.exit_code is not None and "PYTHONPATH=" in shown and not launch.environment.has_proof:
            self.warnings["(imports)"] = (
                "It sets PYTHONPATH, and nothing shows that each side imported its own code. "
                "Add to the variable, as in PYTHONPATH=$PYTHONPATH:lib, or start `python` from PATH."
            )
        return finished

    def with_address(self, text: str) -> str:
        """Fills in `{url}` and `{port}`, if a server is being called."""
        address = {"url": f"http://127.0.0.1:{self.server_port}", "port": str(self.server_port)}
        return ADDRESS_PLACEHOLDER.sub(lambda match: address[match[1]], text) if self.server_port else text


class SideEnvironment:
    """The variables that make a process import this side's code, and leave proof of it.

    `shell` is for the user's own command, which may replace them.
    """

    def __init__(self, workspace: Workspace, env: Variables, *, shell: bool = False) -> None:
        self._workspace = workspace
        self._proofs = Path(tempfile.mkdtemp(dir=workspace.root.parent))
        env = {**env, **workspace.overlay_variables({**workspace.project.variables, **env})}
        inherited = {**workspace.project.variables, **env}
        self.added = {**env, **workspace.import_guard.variables(inherited, self._proofs), "PWD": str(workspace.root)}
        self.added |= workspace.line_log.variables
        if shell:
            self.added |= wrapper_variables(workspace, inherited)

    @property
    def has_proof(self) -> bool:
        """Whether any Python process has run under the import guard."""
        return any(self._proofs.iterdir())

    def verify_imports(self, executor: Executor) -> None:
        _require_room(self._proofs, executor.run_folder)
        if own := self._workspace.import_guard.verify(self._proofs):
            executor.remarks.append(f"{self._workspace.side} imported {', '.join(sorted(own))} from its own tree.")


class Launch:
    """A process of a side. `shown` is its command as a report gives it; the exact one is kept beside the log."""

    def __init__(
        self,
        executor: Executor,
        workspace: Workspace,
        command: Sequence[str],
        folder: Path,
        *,
        shown: str,
        env: Variables,
        pass_fds: Sequence[int] = (),
        label: str | None = None,
        shell: bool = False,
        start: Start | None = None,
    ) -> None:
        self.side = workspace.side
        self._executor = executor
        self._label = label or workspace.label
        self._shown = shown
        self._finished: Finished | None = None
        self.environment = SideEnvironment(workspace, env, shell=shell)
        added = self.environment.added
        exact = {"command": command, "cwd": str(workspace.root), "env": added}
        (folder / "command.json").write_text(json.dumps(exact, indent=2) + "\n")
        log, variables = folder / "output.log", {**workspace.project.variables, **added}
        if start:
            self.process = start.process(command, workspace.root, variables, log)
        else:
            self.process = Process(command, cwd=workspace.root, env=variables, log=log, pass_fds=pass_fds)
        note_leader(workspace.root.parent, self.process.handle)

    def end(self) -> Finished:
        if self._finished is None:
            self._finished = self.process.end()
            code, seconds, log, _ = self._finished
            folder = log.parent.relative_to(self._executor.run_folder).as_posix()
            self._executor.executions.append(Execution(self._label, self._shown, folder, code, seconds))
        return self._finished


def _require_room(*folders: Path) -> None:
    """Raises if a disk is full. Logs and proofs would be cut short, and both sides would fail in the same way."""
    for folder in folders:
        total, _, free = shutil.disk_usage(folder)
        if total and free < _LEAST_ROOM:  # Some file systems give no sizes.
            raise ExternalError(
                f"The disk that holds {folder} is full, so what the check did cannot be trusted.",
                hint="Make room, as `backport clean` does, then run the command again.",
            )
