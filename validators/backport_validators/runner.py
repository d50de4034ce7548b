"""Runs the configured checks on two commits, and stores the run as it goes."""

import os
import platform
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.redaction import Redactor
from backport_evidence.runs import CheckResult, Environment, Finding, PlannedCheck, Run, Subject, Verdict
from backport_evidence.store import Store
from backport_validators.check import Check
from backport_validators.compare import Comparison
from backport_validators.config_source import LoadedConfig
from backport_validators.git import Git
from backport_validators.interpreter import find_interpreter
from backport_validators.journal import Journal, Progress
from backport_validators.preflight import Preflight, Readiness
from backport_validators.resources import Resources
from backport_validators.sides import describe_project, open_sides
from backport_validators.trees import Change
from backport_validators.unrun import unrun_warnings
from backport_validators.workspace import Project


def run_checks(
    checkout: Git,
    change: Change,
    subject: Subject,
    loaded: LoadedConfig,
    store: Store,
    *,
    only: Collection[str],
    warnings: Sequence[str],
    progress: Progress,
) -> Run:
    """Returns a run that holds only the checks that were run."""
    config, settings = loaded.config, loaded.config.settings
    chosen = _chosen(config.checks, only)
    project = describe_project(change, find_interpreter(settings.python, checkout.folder), settings, config.hardware)
    started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    run = Run(
        store.new_run_id(), started, subject, loaded.origin, _environment(project), loaded.plan(), (), (*warnings,)
    )
    planned = {each.name: each for each in run.planned}
    folder = store.run_folder(run.id)
    if loaded.file_name:
        (folder / "configuration.toml").write_bytes(loaded.content)
    with open_sides(checkout, project, settings, loaded.shared) as sides:
        redactor = Redactor([*os.environ.items(), *config.variables()], [checkout.folder, *sides.roots])

        def record(result: CheckResult) -> None:
            nonlocal run
            results = (*run.results, replace(redactor.deep(result), check=result.check))
            run = replace(run, results=tuple(sorted(results, key=lambda each: run.planned.index(each.check))))
            store.save(run)
            progress.finished(results[-1])

        sides.workspace("head")
        places = [*loaded.places, sides.roots[1]]
        preflight = Preflight(config, project.variables, places, progress)
        readiness = {name: preflight.readiness(check) for name, check in chosen.items()}
        for name in [name for name, each in readiness.items() if each.obstacle]:
            progress.announce(f"{name} will not run. {readiness[name].obstacle}")
            record(_not_run(planned[name], readiness[name], project))
            del chosen[name]
        resources = Resources(preflight.expand(config.targets), preflight.fetched, places)
        alone = {name: check for name, check in preflight.expand(chosen).items() if check.runs_alone}
        for group in _sharing_targets(preflight.expand({name: chosen[name] for name in chosen if name not in alone})):
            comparisons = [
                Comparison(check, sides, resources, _journal(name, check, project, store, run, progress))
                for name, check in group.items()
            ]
            _observe_both_sides(comparisons, resources)
            for name, comparison in zip(group, comparisons, strict=True):
                record(_result(planned[name], comparison, readiness[name], project))
        for name, check in alone.items():
            comparison = Comparison(check, sides, resources, _journal(name, check, project, store, run, progress))
            comparison.measure()
            record(_result(planned[name], comparison, readiness[name], project))
        joined = store.latest(lambda each: each == subject) or run
        if unrun := unrun_warnings(joined, config.checks.values(), sides.workspace("head")):
            run = replace(run, warnings=(*run.warnings, *unrun))
            store.save(run)
    return run


def _observe_both_sides(comparisons: Sequence[Comparison], resources: Resources) -> None:
    """One side at a time: each server starts once, and two models need not fit side by side."""
    with resources.serving():
        for comparison in comparisons:
            comparison.observe_head()
    with resources.serving():
        for index, comparison in enumerate(comparisons):
            comparison.observe_base(everything=any(each.needs_same_history for each in comparisons[index:]))


def _chosen(checks: Mapping[str, Check], only: Collection[str]) -> dict[str, Check]:
    for name in only:
        if name not in checks:
            hint = f"{did_you_mean(name, checks)}The checks are: {', '.join(checks)}."
            raise RefusedError(f"There is no check '{name}'.", hint=hint)
    return {name: check for name, check in checks.items() if not only or name in only}


def _sharing_targets(checks: Mapping[str, Check]) -> Iterator[dict[str, Check]]:
    """Groups the checks that are linked through a server or a pipeline, in the order configured."""
    waiting = dict(checks)
    while waiting:
        first = next(iter(waiting))
        targets, known = set(waiting[first].targets), 0
        while known != (known := len(targets)):
            targets.update(*[check.targets for check in waiting.values() if targets.intersection(check.targets)])
        names = [name for name, check in waiting.items() if name == first or targets.intersection(check.targets)]
        yield {name: waiting.pop(name) for name in names}


def _journal(name: str, check: Check, project: Project, store: Store, run: Run, progress: Progress) -> Journal:
    env = check.env | project.hardware.hand_out(check.gpus)
    return Journal(name, store.run_folder(run.id), env, check.timeout_seconds, progress)


def _environment(project: Project) -> Environment:
    interpreter, hardware = project.interpreter, project.hardware
    python, system = ".".join(map(str, interpreter.version)), f"{platform.system()} {platform.machine()}"
    return Environment(python, system, hardware.platform, hardware.names, interpreter.packages, hardware.driver)


def _not_run(check: PlannedCheck, readiness: Readiness, project: Project) -> CheckResult:
    finding = Finding(check.name, check.name, Verdict.NOT_RUN, readiness.obstacle)
    return CheckResult(check, (finding,), project.hardware.platform, pending_on=readiness.pending_on)


def _result(check: PlannedCheck, comparison: Comparison, readiness: Readiness, project: Project) -> CheckResult:
    journal = comparison.journal
    findings = comparison.findings() or [Finding(check.name, check.name, Verdict.NOT_RUN, "It reported nothing.")]
    findings += [Finding(check.name, id, Verdict.SKIPPED, text, warning=True) for id, text in journal.warnings.items()]
    return CheckResult(
        check,
        tuple(findings),
        project.hardware.platform,
        comparison.seconds,
        tuple(journal.executions),
        tuple(dict.fromkeys(journal.remarks)),
        readiness.models,
        tuple(dict.fromkeys(journal.artifacts)),
        journal.peak_memory,
    )
