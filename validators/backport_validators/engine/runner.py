"""Runs the configured checks on two commits, and stores the run as it goes."""

import os
import platform
import shutil
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import CheckDecision, CheckResult, ComparedCommits, Environment, PlannedCheck, Run
from backport_evidence.model.shards import Shard
from backport_evidence.storage.bundle import BundleManifest, write_bundle
from backport_evidence.storage.redaction import Redactor
from backport_evidence.storage.store import Store
from backport_evidence.verdicts.earlier_failures import open_failures
from backport_validators.api.check import PairedCheck
from backport_validators.api.suite import SuiteCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine import schedule
from backport_validators.engine.bisection import SeriesPath
from backport_validators.engine.cache_key import describe_trace_conditions
from backport_validators.engine.coverage_warnings import with_coverage_warnings
from backport_validators.engine.environments import Environments, environment_obstacle
from backport_validators.engine.group_runner import RunSpec
from backport_validators.engine.group_runners import open_group_runner
from backport_validators.engine.platforms import tried_before, whole_plan
from backport_validators.engine.result_reuse import ResultCache
from backport_validators.selection.tracing.narrowing import TraceOptions, Traces
from backport_validators.selection.tracing.traces import TraceSet
from backport_validators.system.disk_cache import DiskCache, digest
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from backport_validators.system.process import read_log
from backport_validators.workspace.budget import Budget
from backport_validators.workspace.executor import Progress
from backport_validators.workspace.temp_folders import abandoned_folders, remove_folder
from backport_validators.workspace.workspace import Packages, Project

_EXPORTED_LOG_BYTES = 200_000


class RunOptions(NamedTuple):
    only: Collection[str] = ()
    jobs: int = 1
    fresh: bool = False
    shard: Shard = Shard()
    python_from: Path | None = None  # what a relative `python` starts from, if not the checkout
    install: bool = False
    tracing: TraceOptions = TraceOptions()
    cold: bool = False
    budget: Budget = Budget()


class Runner:
    """Decides which checks must run, and runs them. Until `run` is called, it changes nothing but caches."""

    def __init__(
        self, checkout: Git, change: Change, series: SeriesPath, loaded: LoadedConfig, store: Store, options: RunOptions
    ) -> None:
        config = loaded.config
        self._store = store
        self._jobs = options.jobs
        self._fresh = options.fresh
        self._chosen = schedule.chosen_checks(config.checks, config.with_implied(options.only))
        self._checks = schedule.share_of(self._chosen, options.shard)
        part = str(options.shard) if options.shard.total > 1 else ""
        self._planned: dict[str, PlannedCheck] = {}
        for planned in loaded.plan():
            is_suite = isinstance(config.checks[planned.name], SuiteCheck)
            self._planned[planned.name] = replace(planned, shard=part) if is_suite else planned
        cache_folder = store.folder / "cache" / "results"
        cache = DiskCache(cache_folder, fresh=options.fresh)
        packages = Packages(store.folder / "cache" / "packages", options.install)
        environments = Environments(checkout, change, loaded, packages, options.python_from)
        steps = () if config.required_coverage is None else tuple(series.stops)
        common = checkout.tree_id(change.base.commit), config.required_coverage, options.cold

        def in_this_run(project: Project) -> Project:
            project = project._replace(descriptions=series.descriptions)
            return project._replace(shard=options.shard, required_coverage=config.required_coverage, steps=steps)

        project, projects, keys = in_this_run(environments.usual), {}, {}
        for name, check in self._checks.items():
            own, conditions = environments.of(check)
            if isinstance(check, SuiteCheck) and check.is_traced:
                facts = describe_trace_conditions(own, check, config.settings, loaded.shared_digests)
                own = own._replace(traces=Traces(name, facts, cache_folder, options.tracing, fresh=options.fresh))
            examples = [text for text in series.descriptions.values() if "curl" in text and check.reads_descriptions]
            projects[name], keys[name] = in_this_run(own), digest(common, conditions, self._planned[name], examples)
        if options.tracing != TraceOptions() and not any(
            getattr(each, "is_traced", False) for each in self._chosen.values()
        ):
            raise RefusedError("No check is traced.", hint='Set `select = "traced"` on a `pytest` check.')
        self._spec = RunSpec(
            checkout,
            project,
            loaded,
            series,
            store.folder,
            cache,
            self._planned,
            keys,
            projects,
            options.cold,
            options.budget,
        )
        self._result_cache = ResultCache(self._spec, store, fresh=options.fresh or options.tracing.of_all)
        self._redactor = Redactor([*os.environ.items(), *config.variables()], [checkout.folder])
        self._known: dict[str, CheckResult] = {}
        for name, check in self._checks.items():
            untriggered = schedule.result_if_untriggered(self._planned[name], check, project)
            if result := untriggered or self._result_cache.result(name):
                self._known[name] = result

    def intents(self) -> Iterator[CheckDecision]:
        """Yields, for each check, whether it will run and why."""
        for name, check in self._checks.items():
            known, project = self._known.get(name), self._spec.projects[name]
            if known is None and (obstacle := environment_obstacle(check, project)):
                yield CheckDecision(name, False, obstacle)
            elif known is None:
                trigger = schedule.first_trigger(check.paths, project.change.paths)
                selection = check.selection(project) if isinstance(check, SuiteCheck) else ()
                reasons = [f"{trigger} is among its `paths`."] if trigger else []
                reasons += project.traces.remarks if project.traces else ()
                yield CheckDecision(name, True, " ".join(reasons), selection)
            elif known.carried_from:
                reason = f"Its result is carried over from {known.carried_from[:8]}."
                yield CheckDecision(name, False, reason, known.selection)
            else:
                yield CheckDecision(name, False, known.findings[0].detail)

    def run(self, subject: ComparedCommits, warnings: Sequence[str], progress: Progress) -> Run:
        """Runs the chosen checks, and saves the run after each. The run holds only their results."""
        store, loaded, project = self._store, self._spec.loaded, self._spec.project
        for folder in abandoned_folders(self._spec.checkout):
            remove_folder(self._spec.checkout, folder)
        if self._fresh:
            shutil.rmtree(project.packages.cache, ignore_errors=True)
        started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
        before = store.latest_on(subject)
        planned, stops = self._plan(before), tuple(self._spec.series.stops)
        run = Run(
            store.new_run_id(), started, subject, loaded.origin, _environment(project), planned, (), (*warnings,), stops
        )
        run = self._redactor.deep(replace(run, required_coverage=loaded.config.required_coverage))
        run = replace(run, trial=loaded.trial, earlier_failures=open_failures(before))
        spec = self._spec._replace(run_folder=store.run_folder(run.id))
        loaded.keep_copy(spec.run_folder)
        store.save(run)
        order = list(self._planned)
        for result in self._results(spec, run, progress):
            results = sorted([*run.results, replace(result, run=run.id)], key=lambda done: order.index(done.check.name))
            run = replace(run, results=tuple(results))
            store.save(run)
            if result.check.name not in self._known or result.carried_from:
                self._result_cache.finish(result.check.name, run)
            progress.finished(result)
        whole = run
        if len(run.results) < len(planned):
            whole = store.latest(lambda other: other == subject) or run
        run = with_coverage_warnings(run, whole, loaded.config.checks.values(), project.change, project.layouts["head"])
        if run.coverage_warnings:
            store.save(run)
        return run

    def export(self, run: Run, file: BinaryIO) -> None:
        def redacted(log: Path) -> str:
            return self._redactor.text(read_log(log, limit=_EXPORTED_LOG_BYTES))

        run = replace(run, earlier_failures=())  # They are about this clone's other runs.
        write_bundle(file, BundleManifest(run, tuple(self._chosen)), self._store.run_folder(run.id), redacted)

    def traces(self) -> TraceSet:
        """Returns each traced check's stored traces of head."""
        head = self._spec.project.change.head.commit
        found = {name: project.traces.stored() for name, project in self._spec.projects.items() if project.traces}
        return TraceSet({name: [trace for trace in traces if trace.commit == head] for name, traces in found.items()})

    def _plan(self, before: Run | None) -> tuple[PlannedCheck, ...]:
        """Returns the checks that the evidence needs. A shard is listed beside its whole check, which is still owed."""
        loaded = self._spec.loaded
        whole = whole_plan(loaded, {*loaded.plan(), *tried_before(before)})
        return (*whole, *(check for check in self._planned.values() if check.shard and check.name in self._checks))

    def _results(self, spec: RunSpec, run: Run, progress: Progress) -> Iterator[CheckResult]:
        for result in self._known.values():
            self._result_cache.bring_files(result, run)
            yield result
        waiting = {name: check for name, check in self._checks.items() if name not in self._known}
        if not waiting:
            return
        with open_group_runner(spec, progress) as group_runner:
            for name in list(waiting):
                if unready := group_runner.result_if_unready(name):
                    progress.announce(f"{name} will not run. {unready.findings[0].detail}")
                    del waiting[name]
                    yield unready
                else:
                    self._result_cache.begin(name, run)
            groups = schedule.groups_of(waiting)
            if spec.budget.is_limited:
                groups.sort(key=lambda group: waiting[group[0]].runs_project_code)
            together = [group for group in groups if not isinstance(waiting[group[0]], PairedCheck)]
            if self._jobs > 1 and len(together) > 1:
                from backport_validators.engine.local_jobs import run_side_by_side

                in_turn = partial(schedule.needs_devices, spec.loaded.config)
                yield from run_side_by_side(spec, together, self._jobs, progress, in_turn)
                groups = groups[len(together) :]
            for group in groups:
                yield from group_runner.run(group)


def _environment(project: Project) -> Environment:
    interpreter, hardware = project.interpreter, project.hardware
    python, system = ".".join(map(str, interpreter.version)), f"{platform.system()} {platform.machine()}"
    return Environment(python, system, hardware.platform, hardware.names, interpreter.packages, hardware.driver)
