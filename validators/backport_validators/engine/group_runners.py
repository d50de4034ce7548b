"""Hands each group of checks to the `GroupRunner` of its environment."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from backport_evidence.model.run import CheckResult
from backport_validators.engine.group_runner import GroupRunner, RunSpec
from backport_validators.workspace.executor import Progress
from backport_validators.workspace.worktrees import open_sides


class GroupRunners:
    """Has a pair of worktrees for each environment, since a build or a server is good for only one."""

    def __init__(self, spec: RunSpec, stack: ExitStack, progress: Progress) -> None:
        self._spec, self._stack, self._progress = spec, stack, progress
        self._runners: dict[object, GroupRunner] = {}

    def result_if_unready(self, name: str) -> CheckResult | None:
        return self._runner_of(name).result_if_unready(name)

    def run(self, names: Sequence[str]) -> Iterator[CheckResult]:
        return self._runner_of(names[0]).run(names)

    def _runner_of(self, name: str) -> GroupRunner:
        spec, loaded = self._spec._replace(project=self._spec.projects[name]), self._spec.loaded
        # The worktrees hold the project, and a traced check's project has that check's own traces.
        environment = loaded.config.checks[name].environment, name if spec.project.traces else ""
        if environment not in self._runners:
            sides = open_sides(spec.checkout, spec.project, loaded.config.settings, loaded.shared)
            self._runners[environment] = GroupRunner(spec, self._stack.enter_context(sides), self._progress)
        return self._runners[environment]


@contextmanager
def open_group_runner(spec: RunSpec, progress: Progress) -> Iterator[GroupRunners]:
    with ExitStack() as stack:
        yield GroupRunners(spec, stack, progress)
