"""Starts pytest with our plugin, and goes on from where an interrupted run stopped."""

import json
import logging
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from backport_evidence.model.run import Observation, Outcome
from backport_evidence.text import count
from backport_validators.api.context import CheckContext
from backport_validators.api.suite import INTERRUPTED
from backport_validators.checks.pytest.budget import HeadBudget
from backport_validators.checks.pytest.events import Events
from backport_validators.checks.pytest.progress import PytestProgress
from backport_validators.checks.pytest.settings import PytestSettings, Share
from backport_validators.python.project_layout import folders_of
from backport_validators.system.git_trees import is_within
from backport_validators.workspace.warm_starts import Start

# One broken file, or -x in the project's settings, must not hide the other tests.
_RUN_EVERYTHING = ("--continue-on-collection-errors", "--maxfail=0")
_WHOLE_RUN = "whole"  # marks the folder of the process that an interrupted check can go on from
_MOST_QUOTED = 8
_log = logging.getLogger(__name__)
Order = Literal["usual", "ranked", "exact"]


class PytestRequest(NamedTuple):
    """What pytest is asked for: of the tests that it finds in `paths`, those that every one of `filters` names."""

    paths: list[str]
    filters: list[list[str]]
    order: Order = "usual"
    only_imported: Mapping[str, list[str]] = {}  # as in a selection
    ranks: Sequence[str] = ()  # for the order "ranked": the files to run first
    left_out: Sequence[str] = ()  # files and folders that are not even collected
    judges_exit: bool = True  # Without it only the tests' results matter, so the process may skip its clean-up.
    collect_only: bool = False
    spared: Sequence[str] = ()  # as in a selection


class PytestProcess:
    def __init__(self, check: PytestSettings, context: CheckContext) -> None:
        self.elsewhere: list[str] = []  # the tests that other shards run
        self.deselected: set[str] = set()  # as in `Events`, of all whole runs
        self._check = check
        self._context = context
        self._workspace = context.workspace
        self._budget = HeadBudget(context)

    @property
    def is_out_of_time(self) -> bool:
        """Whether the budget has stopped a whole run. Any further one only returns the results so far."""
        return bool(self._budget.final)

    def run_whole(self, request: PytestRequest) -> list[Observation]:
        """Runs this shard's part of the check."""
        project = self._context.project
        if self._context.executor.budget.is_limited and request.order == "usual":
            request = request._replace(order="ranked", ranks=self._check.affected(project.change, project).tests)
        earlier = self._interrupted()
        done = {test.id: test for events in earlier for test in events.reusable_results()}
        observations = self.run(request, done.values())
        failed = {test for events in earlier for test in events.failed}
        is_unsteady = any(test.id in failed and test.outcome is not Outcome.FAILED for test in observations)
        if done and not self.is_out_of_time and (is_unsteady or self._context.unrun_files()):
            # A test may fail only after one of those that were left out now, and only they may run a changed line.
            return self.run(request, ())
        if done:
            tests = count(len(done), "test")
            self._context.remark(f"It went on from an interrupted run, which had got through {tests}.")
        return [*done.values(), *observations]

    def run(self, request: PytestRequest, done: Collection[Observation] | None = None) -> list[Observation]:
        """Runs pytest once. For a whole run, `done` holds the results to keep, and their files are left out."""
        workspace, executor, whole = self._workspace, self._context.executor, done is not None
        if whole and self.is_out_of_time:
            return self._budget.final
        project, folder = self._context.project, self._context.new_folder()
        if whole:
            (folder / _WHOLE_RUN).touch()
        events = Events(folder / "events.jsonl", project)
        asked = list(request.filters[-1] if request.filters else request.paths or request.ranks)
        progress = PytestProgress(executor, events, whole=whole)
        traces = project.traces if whole else None
        calls = workspace.line_log.log_calls() if traces else None
        plugins = {"recorder": self._recorder_settings(request, events, done), "judges_exit": request.judges_exit}
        orders = folder / "request.json"
        orders.write_text(json.dumps(plugins))
        ours = ["-p", "backport_pytest_plugin", *_RUN_EVERYTHING, *self._junit_options(folder)]
        ours += ["--collect-only"] if request.collect_only else []
        paths = [f"./{path}" if path.startswith(("-", "@")) else path for path in request.paths]
        start = self._prepare_start(request)

        def tick() -> bool:
            start.tick()
            progress.update()
            return whole and self._budget.must_stop(events)

        finished = executor.run(
            workspace,
            [str(project.interpreter.executable), "-m", "pytest", *self._check.args, *ours, *paths],
            folder,
            shown=f"{shlex.join(['pytest', *self._check.args])} {quote_first_few(asked, ' ')}",
            env={"BACKPORT_PYTEST": str(orders)} | ({"BACKPORT_CLIENT": "1"} if self._check.server else {}),
            on_tick=tick,
            start=start,
        )
        if not start.counts(finished):
            executor.forget_last()
            return self.run(request, done)
        if finished.was_stopped:
            progress.keep_durations()
            return self._budget.stopped(events)
        progress.update()
        progress.keep_durations()
        ran_before = any(test.outcome is Outcome.PASSED for test in done or ())
        if whole:
            self.elsewhere = events.elsewhere
            self.deselected |= events.deselected
        observations = events.observations(finished, demand_tests=whole and not ran_before)
        if whole:
            self._budget.note(observations)
        if traces and calls:
            traces.note(calls, workspace.layout.tree, observations)
        return observations

    def _prepare_start(self, request: PytestRequest) -> Start:
        executor = self._context.executor
        if self._check.cold:
            _log.debug("%s: pytest starts cold, because the check sets `cold`", executor.check)
            return Start()
        env = {name: executor.with_address(value) for name, value in executor.env.items()}
        patience = min(executor.timeout, executor.budget.left)
        return executor.warm_starts.prepare(executor.check, self._workspace, env, repr(request), patience)

    def _junit_options(self, folder: Path) -> list[str]:
        """Asks for a JUnit file to keep with the run, in a way that cannot change a test's result."""
        theirs = " ".join([*self._check.arguments(self._context.project), *self._workspace.layout.pytest_arguments])
        if "no:junitxml" in theirs or "--junit" in theirs:
            return []
        # With the default family, `record_property` warns, and warnings may be errors.
        return [f"--junitxml={folder / 'junit.xml'}", "--override-ini=junit_family=xunit1"]

    def _recorder_settings(
        self, request: PytestRequest, events: Events, done: Collection[Observation] | None
    ) -> dict[str, object]:
        share = Share() if done is None else self._check.share(self._context.project)
        kept = [entries for entries in request.filters if "." not in entries]
        is_narrowed = bool(request.only_imported or request.left_out or request.spared or done)
        return {
            "root": str(self._context.root),
            "events": str(events.path),
            "partial": share != Share() or is_narrowed or self._is_partial(kept),
            "choice": {
                "filters": kept,
                "order": request.order,
                "ranks": request.ranks or (kept[-1] if kept else []),
                "left_out": request.left_out,
                "done": list({test.group for test in done or ()}),
                "share": [sorted(share.files), share.all_but],
                "only_imported": request.only_imported,
                "spared": request.spared,
            },
        }

    def _interrupted(self) -> list[Events]:
        """Returns the events of interrupted runs, unless coverage is measured, which needs all tests in one process."""
        project, run_folder = self._context.project, self._context.executor.run_folder
        arguments = (*self._check.arguments(project), *self._workspace.layout.pytest_arguments)
        if any(argument.startswith("--cov") for argument in arguments):
            return []
        marks = sorted((run_folder / "checks" / self._context.name / INTERRUPTED).rglob(_WHOLE_RUN))
        return [Events(mark.with_name("events.jsonl"), project) for mark in marks]

    def _is_partial(self, filters: list[list[str]]) -> bool:
        """Whether it runs less than a coverage threshold was set for: the suite, or the check's own list."""
        if any(argument.startswith("--cov-fail-under") for argument in self._check.args):
            filters = [entries for entries in filters if entries != self._check.listed]
        layout = self._workspace.layout
        tests = filter(layout.is_test, layout.tree.files) if filters else ()
        suite = [path for path in tests if any(is_within(path, folder) for folder in layout.test_paths or [""])]
        return any(kept.isdisjoint([path, *folders_of(path)]) for kept in map(set, filters) for path in suite)


def quote_first_few(items: list[str], separator: str = ", ") -> str:
    more = len(items) - _MOST_QUOTED
    return separator.join(map(shlex.quote, items[:_MOST_QUOTED])) + (f" (and {more} more)" if more > 0 else "")
