"""Joins bundles into one stored run."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import get_args

from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.coverage import assuming_all
from backport_evidence.model.evidence import Evidence, join
from backport_evidence.model.run import CheckResult, ComparedCommits, Environment, PlannedCheck, Run, SeriesStep
from backport_evidence.model.shards import Shard, join_parts
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.storage.bundle import Bundle, damaged
from backport_evidence.storage.store import Store
from backport_evidence.verdicts.earlier_failures import open_failures
from backport_evidence.verdicts.whole_check import require_a_pass
from backport_validators.api.suite import SuiteCheck
from backport_validators.config.loader import LoadedConfig
from backport_validators.engine.coverage_warnings import with_coverage_warnings
from backport_validators.engine.platforms import tried_before, whole_plan
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change
from backport_validators.system.hardware import Platform

_NOWHERE = Environment("", "", "cpu", (), {})


def merge_bundles(
    bundles: Sequence[Bundle],
    subject: ComparedCommits,
    change: Change,
    series: Sequence[SeriesStep],
    loaded: LoadedConfig,
    store: Store,
    lost: Sequence[CheckResult] = (),
) -> Run:
    """Stores and returns a run with a result for each check that the bundles were to run.

    The commits, the series and the settings are this clone's. `lost` are the results of checks that got no bundle.
    """
    tried = {check for bundle in bundles for check in _accepted_plan(bundle, subject, loaded)}
    tried.update(result.check for result in lost)
    before = store.latest_on(subject)
    planned = whole_plan(loaded, {*tried, *tried_before(before)})
    run_id = store.new_run_id()
    parts: dict[PlannedCheck, list[CheckResult]] = defaultdict(list, {result.check: [result] for result in lost})
    try:
        for number, bundle in enumerate(bundles, 1):
            for result in bundle.record.run.results:
                if (check := replace(result.check, shard="")) in planned:
                    if bundle.record.run.required_coverage is None and _ran_code(result, loaded):
                        # An earlier release made it, and recorded no lines.
                        result = replace(result, lines_run=assuming_all(file for step in series for file in step.files))
                    parts[check].append(bundle.unpack(result, store.run_folder(run_id), f"bundle-{number}"))
    except BaseException:
        shutil.rmtree(store.run_folder(run_id))
        raise
    runs = [bundle.record.run for bundle in bundles]
    first, *others = {run.environment.platform: run.environment for run in runs}.values() or [_NOWHERE]
    warnings = (warning for run in runs for warning in run.warnings if warning not in (run.coverage_warnings or ()))
    run = Run(
        run_id,
        datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        subject,
        loaded.origin,
        first,
        planned,
        tuple(replace(_joined(check, parts[check], loaded), run=run_id) for check in planned if check in parts),
        tuple(dict.fromkeys(warnings)),
        tuple(series),
        tuple(others),
        required_coverage=loaded.config.required_coverage,
        trial=loaded.trial,
        earlier_failures=open_failures(before),
    )
    # What a bundle should have brought is not made up for by an older run.
    results = (result for result in join(run, ()).results if result.check in tried or result.check in parts)
    run = replace(run, results=tuple(results))
    head = Layout(change.head, loaded.config.settings.source)
    run = with_coverage_warnings(run, join(run, ()), loaded.config.checks.values(), change, head)
    loaded.keep_copy(store.run_folder(run_id))
    store.save(run)
    return run


def _joined(check: PlannedCheck, parts: Sequence[CheckResult], loaded: LoadedConfig) -> CheckResult:
    result = join_parts(check, parts)
    if not loaded.on(check.platform).config.checks[check.name].runs_project_code:
        return result
    return replace(result, findings=require_a_pass(check.name, result.findings))


def _ran_code(result: CheckResult, loaded: LoadedConfig) -> bool:
    check = loaded.on(result.check.platform).config.checks[result.check.name]
    return check.runs_project_code and any(finding.passed for finding in result.findings)


def _accepted_plan(bundle: Bundle, subject: ComparedCommits, loaded: LoadedConfig) -> list[PlannedCheck]:
    """Returns the checks that a bundle and its fellow shards were to run. Refuses one that does not fit this run."""
    run = bundle.record.run
    theirs, platform = run.subject, run.environment.platform
    if (theirs.base, theirs.head) != (subject.base, subject.head):
        raise RefusedError(
            f"{bundle.name} is about {theirs.head[:8]} against {theirs.base[:8]}, "
            f"not {subject.head[:8]} against {subject.base[:8]}.",
            hint="Validate these commits again, or name its commits with --base and --head.",
        )
    if platform not in get_args(Platform):
        raise damaged(bundle.name, f"there is no platform {platform!r}")
    there = loaded.on(platform)
    plan, ran = there.plan(), {result.check for result in run.results}
    own = {replace(check, shard="") for check in (*run.planned, *ran)}
    unknown = any(check not in plan for check in own if check.platform == platform)
    if not own or unknown or any(check.platform != platform for check in ran):
        raise RefusedError(
            f"{bundle.name} was made with another configuration than {loaded.origin}, or another release of backport.",
            hint="Use the same of both on every machine. --config names the file.",
        )
    _require_sound(bundle, there)
    return [check for check in plan if check.name in bundle.record.checks or check in ran]


def _require_sound(bundle: Bundle, loaded: LoadedConfig) -> None:
    """Refuses results that make no sense. A stored run that no report can show would block every command."""
    run = bundle.record.run
    try:
        for result in run.results:
            Shard.parse(result.check.shard or "1/1")
            check = loaded.config.checks[result.check.name]
            excused = (finding.id for finding in result.findings if finding.quarantined)
            if not all(isinstance(check, SuiteCheck) and check.is_quarantined(id) for id in excused):
                raise ValueError("it puts a test in quarantine that the configuration does not")
        render_markdown(Evidence(None, run))
    except (ValueError, ArithmeticError, LookupError, TypeError, AssertionError) as error:
        raise damaged(bundle.name, error) from error
