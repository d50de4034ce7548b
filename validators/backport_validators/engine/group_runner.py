"""A pair of worktrees on which checks run, one group after another."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path

from msgspec.structs import replace

from backport_evidence.model.run import CheckResult, Finding, Verdict
from backport_evidence.storage.redaction import Redactor
from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.engine.base_cache import BaseCache
from backport_validators.engine.bisection import Bisection, CommitState, examine, examine_measured
from backport_validators.engine.cache_key import describe_inputs
from backport_validators.engine.compare import Comparison
from backport_validators.engine.early_verdicts import tell_first_verdict, tell_verdict
from backport_validators.engine.preflight import Preflight
from backport_validators.engine.run_spec import RunSpec
from backport_validators.engine.side_runner import SideRunner
from backport_validators.services.pool import ServicePool
from backport_validators.workspace.executor import Executor, Progress
from backport_validators.workspace.worktrees import Sides, open_sides


@contextmanager
def open_group_runner(job: RunSpec, progress: Progress) -> Iterator["GroupRunner"]:
    with open_sides(job.checkout, job.project, job.loaded.config.settings, job.loaded.shared) as sides:
        yield GroupRunner(job, sides, progress)


class GroupRunner:
    def __init__(self, job: RunSpec, sides: Sides, progress: Progress) -> None:
        self._job = job
        self._config = job.loaded.config
        self._sides = sides
        self._progress = progress
        self._places = [*job.loaded.places, sides.roots[1]]
        self._redactor = Redactor([*os.environ.items(), *self._config.variables()], [job.checkout.folder, *sides.roots])
        self._seconds: dict[str, float] = defaultdict(float)

    def unready(self, name: str) -> CheckResult | None:
        """The result of a check that lacks its hardware, a library or a model."""
        readiness = self._preflight.readiness(name)
        if not readiness.obstacle:
            return None
        finding = Finding(name, name, Verdict.NOT_RUN, readiness.obstacle)
        result = CheckResult(self._job.planned[name], (finding,), self._config.hardware.platform)
        return self._redactor.deep(replace(result, pending_on=readiness.pending_on))

    def run(self, names: Sequence[str]) -> Iterator[CheckResult]:
        """The checks may share servers. One that runs alone comes by itself."""
        models = {name: self._preflight.readiness(name).models for name in names}
        resources = ServicePool(self._preflight.expand(self._config.targets), self._preflight.fetched, self._places)
        checks = {name: self._preflight.expand(self._config.checks[name]) for name in names}
        trials = {name: self._trials(name, check, resources) for name, check in checks.items()}
        comparisons = {name: Comparison(each) for name, each in trials.items() if not each.check.runs_alone}
        # One side at a time: each server starts once, and two models need not fit side by side.
        with resources.serving():
            for name, comparison in comparisons.items():
                with self._timed(name):
                    comparison.observe_head()
        if any(each.reads_log for each in trials.values()):
            for each in trials.values():
                each.cache = None  # Base's server must hear what head's did.
        with resources.serving():
            self._observe_base(comparisons, trials)
        for name, each in trials.items():
            with self._timed(name):
                findings = comparisons[name].findings() if name in comparisons else each.measure()
                findings = each.check.reviewed(each.journal, findings, self._job.project)
                findings = self._blamed(findings, each, comparisons.get(name))
            yield self._redactor.deep(replace(self._result(findings, each), models=models[name]))

    @cached_property
    def _preflight(self) -> Preflight:
        self._sides.workspace("head")
        return Preflight(self._config, self._job.project.variables, self._places, self._progress)

    def _trials(self, name: str, check: Check, resources: ServicePool) -> SideRunner:
        job, proves = self._job, getattr(check, "proves", None) is not None
        cache = BaseCache(job.memo, job.keys[name], job.project.change, resources, self._redactor, proves)
        trials = SideRunner(check, self._sides, resources, self._journal(name, check, job.run_folder), cache)
        if check.first_groups(job.project):
            trials.journal.on_first_results = partial(tell_first_verdict, trials, self._redactor)
        return trials

    def _journal(self, name: str, check: Check, folder: Path) -> Executor:
        env = check.env | self._config.hardware.hand_out(check.gpus)
        return Executor(name, folder, env, check.timeout_seconds, self._progress)

    def _observe_base(self, comparisons: Mapping[str, Comparison], trials: Mapping[str, SideRunner]) -> None:
        waiting = list(comparisons.values())
        for index, (name, comparison) in enumerate(comparisons.items()):
            with self._timed(name):
                comparison.observe_base(everything=any(each.needs_same_history for each in waiting[index:]))
                if trials[name].journal.on_first_results:
                    tell_verdict(trials[name], self._redactor, "before proofs and causes", comparison.findings())
                comparison.look_for_proofs()

    def _blamed(self, findings: list[Finding], trials: SideRunner, comparison: Comparison | None) -> list[Finding]:
        job, check, name = self._job, trials.check, trials.journal.check
        blocking = [each for each in findings if each.blocks and check.blame and job.series.stops]
        suspects = list(filter(None, map(comparison.suspect, blocking))) if comparison else []
        ids = (
            [each.head.id for each in suspects]
            if comparison
            else [each.id for each in blocking if each.verdict is Verdict.REGRESSED]
        )
        tried = []

        def examine_at(commit: str, label: str) -> Mapping[str, CommitState]:
            tried.append(commit)
            journal = self._journal(name, check, job.run_folder / "blame" / commit[:12])
            with self._sides.with_head(commit, label) as sides, trials.resources.serving():
                there = SideRunner(check, sides, trials.resources, journal)
                return examine(suspects, there) if comparison else examine_measured(there)

        blame = Bisection(job.checkout, job.project.change.base.commit, job.series, examine_at)
        causes = {id: blame.causes(id) for id in ids}
        if tried:
            trials.journal.remarks.append(
                f"To find causes, its failures were tried at {count(len(tried), 'other commit')}."
            )
        return [replace(each, caused_by=causes[each.id]) if each.id in causes else each for each in findings]

    def _result(self, findings: list[Finding], trials: SideRunner) -> CheckResult:
        journal, project = trials.journal, self._job.project
        name, loaded = journal.check, self._sides.workspace("head").isolation.loaded
        findings = findings or [Finding(name, name, Verdict.NOT_RUN, "It reported nothing.")]
        findings += [Finding(name, id, Verdict.SKIPPED, text, warning=True) for id, text in journal.warnings.items()]
        added = (path for path, old in project.change.written.items() if old is None and path in loaded)
        return CheckResult(
            self._job.planned[name],
            tuple(findings),
            project.hardware.platform,
            self._seconds[name],
            tuple(journal.executions),
            tuple(dict.fromkeys(journal.remarks)),
            artifacts=tuple(dict.fromkeys(journal.artifacts)),
            peak_memory=journal.peak_memory,
            selection=trials.check.selection(project),
            inputs=describe_inputs(trials.resources.located, self._job.loaded.places),
            imported_tests=tuple(filter(project.layouts["head"].is_test, added)),
            disturbed=trials.disturbed,
        )

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[name] += time.monotonic() - started
