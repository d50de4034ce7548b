"""Runs groups of checks, one after another, on one pair of worktrees."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.coverage import LinesRun, assuming_all
from backport_evidence.model.run import CheckResult, Finding, PlannedCheck
from backport_evidence.storage.redaction import Redactor
from backport_evidence.verdicts.whole_check import require_a_pass, with_unshared_paths
from backport_validators.api.check import ChangeCheck, Check, PairedCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine.base_cache import BaseCache
from backport_validators.engine.bisection import SeriesPath
from backport_validators.engine.cache_key import describe_inputs
from backport_validators.engine.cause_search import CauseSearch
from backport_validators.engine.compare import Comparison
from backport_validators.engine.environments import environment_obstacle
from backport_validators.engine.preflight import Preflight
from backport_validators.engine.schedule import first_trigger
from backport_validators.engine.side_runner import SideRunner
from backport_validators.services.pool import ServicePool
from backport_validators.system.disk_cache import DiskCache
from backport_validators.system.durations import seconds
from backport_validators.system.git import Git
from backport_validators.workspace.budget import Budget
from backport_validators.workspace.executor import Executor, Progress
from backport_validators.workspace.warm_starts import WarmStarts
from backport_validators.workspace.workspace import Project
from backport_validators.workspace.worktrees import Sides


class RunSpec(NamedTuple):
    """Everything that it takes to run checks, in a value that can be sent to another process."""

    checkout: Git
    project: Project
    loaded: LoadedConfig
    series: SeriesPath
    run_folder: Path
    cache: DiskCache
    planned: dict[str, PlannedCheck]
    keys: dict[str, str]  # for each check, a digest of base's tree, its settings and the conditions
    projects: dict[str, Project]  # for each check, the project with that check's interpreter and packages
    cold: bool  # whether every start of pytest must be cold
    budget: Budget


class GroupRunner:
    def __init__(self, spec: RunSpec, sides: Sides, progress: Progress) -> None:
        self._spec = spec
        self._config = spec.loaded.config
        self._sides = sides
        self._progress = progress
        self._places = [*spec.loaded.places, sides.roots[1]]
        variables = [*os.environ.items(), *self._config.variables()]
        self._redactor = Redactor(variables, [spec.checkout.folder, *sides.roots])
        self._seconds: dict[str, float] = defaultdict(float)
        self._warm_starts = WarmStarts(enabled=not spec.cold)

    def result_if_unready(self, name: str) -> CheckResult | None:
        """Returns the result of a check that lacks its hardware, a package or a model, or None if it can run."""
        obstacle, pending_on, _ = self._preflight.readiness(name)
        obstacle, _, output = (obstacle, "", "") if obstacle else self._lacking_packages(name).partition("\n")
        if not obstacle:
            return None
        findings, platform = (Finding.not_run(name, obstacle, output=output),), self._config.hardware.platform
        return self._redactor.deep(CheckResult(self._spec.planned[name], findings, platform, pending_on=pending_on))

    def _lacking_packages(self, name: str) -> str:
        """Installs what the check's sides lack, if that is allowed. Returns why it cannot run, or ""."""
        check = self._config.checks[name]
        if (obstacle := environment_obstacle(check, self._spec.project)) or not check.runs_project_code:
            return obstacle
        for side in self._spec.project.layouts:
            if fault := self._sides.lay_packages(side, self._progress):
                return f"{side.capitalize()} did not get its packages. {fault}"
        return ""

    def run(self, names: Sequence[str]) -> Iterator[CheckResult]:
        """Runs one group: checks that share servers or pipelines, or a single check."""
        with closing(self._warm_starts):
            yield from self._run(names)

    def _run(self, names: Sequence[str]) -> Iterator[CheckResult]:
        models = {name: self._preflight.readiness(name).models for name in names}
        services = ServicePool(self._preflight.expand(self._config.services), self._preflight.fetched, self._places)
        runners = [self._side_runner(name, services) for name in names]
        # A job of its own has yet to find them, and base may be answered by the cache.
        self._lacking_packages(names[0])
        for runner in runners:
            if runner.suite:
                runner.suite.selection(runner.sides.project, runner.executor.announce)
        observing = (runner for runner in runners if not isinstance(runner.check, PairedCheck | ChangeCheck))
        comparisons = {runner: Comparison(runner) for runner in observing}
        line_log, lines = self._sides.workspace("head").line_log, dict[SideRunner, dict[str, LinesRun]]()
        line_log.saw_python = False
        # One side at a time: each server starts once, and two models need not fit side by side.
        # The same tests on both sides at once would also meet on ports, devices and temporary files.
        with services.serving():
            for runner, comparison in comparisons.items():
                with self._timed(runner):
                    comparison.observe_head()
                lines[runner] = line_log.by_test()
        if any(runner.reads_log for runner in runners):
            for runner in runners:
                runner.cache = None  # Base's server must hear what head's did.
        with services.serving():
            self._observe_base(comparisons)
        search = CauseSearch(self._spec.checkout, self._spec.series, self._executor_at, self._timed)
        lines_run: dict[SideRunner, LinesRun] = {}

        def result(runner: SideRunner, findings: list[Finding]) -> CheckResult:
            whole = self._result(findings, runner, models[runner.name])
            return self._redactor.deep(replace(whole, lines_run=lines_run[runner]))

        for runner in runners:
            with self._timed(runner):
                compared = comparisons.get(runner)
                findings = compared.findings() if compared else runner.compare_by_itself(self._spec.series.stops)
                by_test = lines[runner] if runner in lines else line_log.by_test()
                lines_run[runner] = self._lines_run(findings, runner, by_test)
                if runner.suite:
                    runner.suite.warn_of_settings(runner.head_context, findings)
                if runner.check.runs_project_code:
                    findings = self._judged_together(findings, runner.name)
            if not search.add(runner, findings, compared):
                yield result(runner, findings)
        yield from (result(runner, findings) for runner, findings in search.findings_with_causes().items())

    @cached_property
    def _preflight(self) -> Preflight:
        self._sides.workspace("head")  # A model may be a folder there.
        return Preflight(self._config, self._spec.project.variables, self._places, self._progress)

    def _side_runner(self, name: str, services: ServicePool) -> SideRunner:
        spec, check = self._spec, self._preflight.expand(self._config.checks[name])
        proves = getattr(check, "proves", None) is not None
        cache = BaseCache(spec.cache, spec.keys[name], spec.project.change, services, self._redactor, proves)
        runner = SideRunner(check, self._sides, services, self._executor(name, check, spec.run_folder), cache)
        if check.reads_descriptions:
            runner.cache = None  # Head's docs may give another request under the same name.
        return runner

    def _executor(self, name: str, check: Check, folder: Path) -> Executor:
        env = check.env | self._config.hardware.hand_out(check.gpus)
        budget = self._spec.budget if check.runs_project_code else None  # The others are quick, and go first.
        return Executor(
            name,
            folder,
            env,
            seconds(check.timeout),
            self._progress,
            warm_starts=self._warm_starts,
            budget=budget,
            cache=self._spec.cache,
        )

    def _executor_at(self, runner: SideRunner, commit: str) -> Executor:
        return self._executor(runner.name, runner.check, self._spec.run_folder / "blame" / commit[:12])

    def _observe_base(self, comparisons: Mapping[SideRunner, Comparison]) -> None:
        in_order = list(comparisons.values())
        for index, (runner, comparison) in enumerate(comparisons.items()):
            with self._timed(runner):
                comparison.observe_base(everything=any(later.needs_same_history for later in in_order[index:]))
                comparison.look_for_proofs()
                comparison.try_old_tests()

    def _judged_together(self, findings: list[Finding], name: str) -> list[Finding]:
        findings = with_unshared_paths(findings, self._sides.unshared_paths, self._config.settings.share)
        # Something may pass in another shard, so a shard's share is judged when they are merged.
        return findings if self._spec.planned[name].shard else list(require_a_pass(name, findings))

    def _lines_run(self, findings: list[Finding], runner: SideRunner, by_test: Mapping[str, LinesRun]) -> LinesRun:
        """Returns the changed code that ran in the check's passes, or that they must be trusted to have run."""
        passed = [finding.id for finding in findings if finding.passed]
        if not (passed and runner.check.runs_project_code):
            return LinesRun()
        line_log, patterns = self._sides.workspace("head").line_log, runner.check.paths
        files = [file for file in line_log.files if not patterns or first_trigger(patterns, [file.path])]
        if line_log.saw_python:
            files = [replace(file, statements=()) for file in files if file.opaque]
        lines = assuming_all(files)
        for test in by_test.keys() & {"", *passed}:
            lines |= by_test[test]
        return lines

    def _result(self, findings: list[Finding], runner: SideRunner, models: tuple[str, ...]) -> CheckResult:
        name, executor, project = runner.name, runner.executor, self._spec.project
        findings = findings or [Finding.not_run(name, "It reported nothing.")]
        warnings = [Finding.skipped(name, reason, id=about) for about, reason in executor.warnings.items()]
        if runner.check.python:
            executor.remarks.append(f"It ran with Python {'.'.join(map(str, project.interpreter.version))}.")
        if runner.check.runs_project_code:
            executor.remarks += self._sides.overlay_remarks()
        imported = self._sides.workspace("head").import_guard.loaded
        added = (path for path, old in project.change.written.items() if old is None and path in imported)
        return CheckResult(
            self._spec.planned[name],
            (*findings, *warnings),
            project.hardware.platform,
            self._seconds[name],
            tuple(executor.executions),
            tuple(dict.fromkeys(executor.remarks)),
            models,
            artifacts=tuple(dict.fromkeys(executor.artifacts)),
            peak_memory=executor.peak_memory,
            selection=runner.suite.selection(project) if runner.suite else (),
            inputs=describe_inputs(runner.services.located, self._spec.loaded.places),
            imported_tests=tuple(filter(project.layouts["head"].is_test, added)),
            deselected_tests=tuple(executor.deselected_tests),
            disturbed=runner.disturbed or not executor.budget.left,
            is_suite=runner.suite is not None,
        )

    @contextmanager
    def _timed(self, runner: SideRunner) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[runner.name] += time.monotonic() - started
