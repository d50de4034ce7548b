"""The context in which a check runs on one side."""

from pathlib import Path
from typing import NamedTuple

from backport_evidence.verdicts.diff_coverage import PrCoverage, pr_coverage
from backport_validators.services.base import Service
from backport_validators.services.pool import ServicePool
from backport_validators.system.process import Finished
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.workspace import Project, Side, Workspace


class CheckContext(NamedTuple):
    """All that the engine hands to a check. Most kinds need only the properties and methods below."""

    workspace: Workspace  # the side's worktree
    executor: Executor  # starts processes, and keeps their logs and the check's artifacts
    services: ServicePool  # the configured servers, pipelines and models

    @property
    def name(self) -> str:
        """The NAME of its `[check.NAME]` table."""
        return self.executor.check

    @property
    def side(self) -> Side:
        return self.workspace.side

    @property
    def root(self) -> Path:
        return self.workspace.root

    @property
    def project(self) -> Project:
        return self.workspace.project

    def run_shell(self, script: str) -> Finished:
        """Runs a shell command in a clean worktree, under the check's `env` and `timeout`."""
        return self.executor.run_shell(self.workspace, script)

    def service(self, name: str) -> Service:
        """Returns this side's server or pipeline, and starts it if it is not running."""
        return self.services.get(name, self.workspace, self.executor)

    def new_folder(self) -> Path:
        """Makes an empty folder for one process's files, which is kept with the run."""
        return self.executor.new_folder(self.workspace)

    def unrun_files(self) -> list[str]:
        """Returns the changed files of which too little has run so far on this side, in tests that pass or fail."""
        unrun = []
        for pr, is_enough in self._coverage():
            unrun += [file.path for file in pr.files if file.is_unrun or (file.lines("not run") and not is_enough)]
        return list(dict.fromkeys(unrun))

    def has_run_enough(self) -> bool:
        """Whether each PR has run enough to pass, although some of its files may not have."""
        return all(is_enough for _, is_enough in self._coverage())

    def _coverage(self) -> list[tuple[PrCoverage, bool]]:
        log, required = self.workspace.line_log, self.project.required_coverage or 0
        log.read()
        found = pr_coverage(self.project.steps, log.lines_of(None))
        return [(pr, not pr.total or pr.is_enough(required)) for pr in found]

    def remark(self, sentence: str) -> None:
        """Adds a sentence to the check's part of the report."""
        self.executor.remarks.append(sentence)

    def warn(self, about: str, reason: str) -> None:
        """Reports that something was left unchecked. It does not block."""
        self.executor.warnings[about] = reason
