"""Runs the configured checks on two commits, and stores the run as it goes."""

import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from backport_evidence.errors import RefusedError, did_you_mean
from backport_evidence.redaction import Redactor
from backport_evidence.runs import CheckResult, Finding, PlannedCheck, Run, Subject, Verdict
from backport_evidence.store import Store
from backport_validators.check import Check
from backport_validators.compare import Comparison
from backport_validators.config_source import LoadedConfig
from backport_validators.git import Git
from backport_validators.interpreter import describe_environment, find_interpreter
from backport_validators.journal import Journal, Progress
from backport_validators.sides import Sides, describe_project, open_sides
from backport_validators.trees import Change


def run_checks(
    checkout: Git,
    change: Change,
    subject: Subject,
    loaded: LoadedConfig,
    store: Store,
    *,
    only: Collection[str],
    warnings: Sequence[str],
    secrets: Sequence[tuple[str, str]],
    progress: Progress,
) -> Run:
    """Returns a run that holds only the checks that were run. `secrets` are variables to redact by."""
    settings, checks = loaded.config
    for name in only:
        if name not in checks:
            hint = f"{did_you_mean(name, checks)}The checks are: {', '.join(checks)}."
            raise RefusedError(f"There is no check '{name}'.", hint=hint)
    project = describe_project(change, find_interpreter(settings.python, checkout.folder), settings)
    environment = describe_environment(project.interpreter, project.variables)
    started = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
    run = Run(store.new_run_id(), started, subject, loaded.origin, environment, loaded.plan(), warnings=tuple(warnings))
    folder = store.run_folder(run.id)
    if loaded.file_name:
        (folder / "configuration.toml").write_bytes(loaded.content)
    variables = [*secrets, *settings.env.items(), *(pair for check in checks.values() for pair in check.env.items())]
    with open_sides(checkout, project, settings, loaded.shared) as sides:
        redactor = Redactor(variables, [checkout.folder, *sides.roots])
        for planned in run.planned:
            if only and planned.name not in only:
                continue
            check = checks[planned.name]
            journal = Journal(planned.name, folder, check.env, check.timeout_seconds, progress)
            result = replace(
                redactor.deep(_run_check(planned, check, sides, journal, environment.platform)), check=planned
            )
            run = replace(run, results=(*run.results, result))
            store.save(run)
            progress.finished(result)
    return run


def _run_check(planned: PlannedCheck, check: Check, sides: Sides, journal: Journal, platform: str) -> CheckResult:
    started = time.monotonic()
    findings = Comparison(planned.name, check, sides, journal).findings()
    if not findings:
        findings = [Finding(planned.name, planned.name, Verdict.NOT_RUN, "The check reported nothing.")]
    findings += [
        Finding(planned.name, id, Verdict.SKIPPED, text, warning=True) for id, text in journal.warnings.items()
    ]
    remarks = tuple(dict.fromkeys(journal.remarks))
    return CheckResult(
        planned, tuple(findings), platform, time.monotonic() - started, tuple(journal.executions), remarks
    )
