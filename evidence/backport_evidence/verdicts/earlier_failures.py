"""Keeps a change of configuration from erasing the failures that were found on the same commits."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from backport_evidence.errors import ExitCode
from backport_evidence.model.ids import file_of
from backport_evidence.model.run import CheckResult, Finding, PlannedCheck, Run, Verdict
from backport_evidence.text import first_few

EARLIER_RUNS = "earlier-runs"  # the name and the kind of the result that holds this module's findings
_Test = tuple[str, str]  # a platform, and what makes a test the same one under another configuration


def open_failures(run: Run | None) -> tuple[CheckResult, ...]:
    """Returns what the next run on the same commits stores as its `earlier_failures`. `run` is joined."""
    if run is None:
        return ()
    own = [result for result in run.results if result.run]
    checks = {result.check for result in own}
    earlier = [result for result in run.earlier_failures if checks.isdisjoint((result.check, _whole(result.check)))]
    # What a trial passes holds only for that trial.
    return (*_failing(earlier, set() if run.trial else _passed(run)), *_failing(own, set()))


def with_earlier_failures(run: Run) -> Run:
    """Adds the failures under other configurations that `run`, which is joined, has not shown to pass.

    They block a trial, and are a warning under the configuration in force.
    """
    others = (result for result in run.earlier_failures if _whole(result.check) not in run.planned)
    found = {_test(result, finding) for result in run.results for finding in result.findings if _is_red(finding)}
    failures = {
        (finding.check, finding.id): (result.run, finding)
        for result in _failing(others, _passed(run) | found)
        for finding in result.findings
    }.values()
    if not failures:
        return run
    if run.trial:
        advice = "and a trial with --config cannot lift it. Mend it, or change the configuration in force."
        findings = (
            replace(finding, detail=f"Run {id} found this under another configuration, {advice} {finding.detail}")
            for id, finding in failures
        )
        return _with_findings(run, findings)
    listed = first_few([f"{finding.id} {finding.verdict} in run {id}" for id, finding in failures], 3)
    warning = f"Under another configuration, {listed}, on these same commits. This run does not show that to pass."
    return replace(run, warnings=(*run.warnings, warning))


def with_failure_status(run: Run) -> Run:
    """Fails a trial, because another clone has set the status `failure` for its commits."""
    reason = "Another clone found a failure on these commits, and a trial with --config cannot lift it."
    return _with_findings(run, [Finding(EARLIER_RUNS, "(status)", Verdict.FAILED, reason)])


def _with_findings(run: Run, findings: Iterable[Finding]) -> Run:
    result = CheckResult(PlannedCheck(EARLIER_RUNS, EARLIER_RUNS, ""), tuple(findings), run.platforms[0])
    return replace(run, results=(*run.results, result))


def _failing(results: Iterable[CheckResult], settled: set[_Test]) -> Iterator[CheckResult]:
    """Yields the results that have other failures than `settled`, cut down to those."""
    for result in results:
        red = (finding for finding in result.findings if _is_red(finding) and _test(result, finding) not in settled)
        if findings := tuple(replace(finding, pictures=(), timings=()) for finding in red):
            last = result.executions[-1:]
            yield CheckResult(
                result.check, findings, result.platform, executions=last, run=result.run, is_suite=result.is_suite
            )


def _passed(run: Run) -> set[_Test]:
    passes = [(result, finding) for result in run.results for finding in result.findings if finding.passed]
    # A file that can be collected has no finding of its own.
    files = {(result.platform, file_of(finding.id)) for result, finding in passes if result.is_suite}
    return {_test(*pair) for pair in passes} | files


def _test(result: CheckResult, finding: Finding) -> _Test:
    """Identifies a test. Outside a suite, the id is not enough: another command or bound may go by the same name."""
    if result.is_suite:
        return result.platform, finding.id
    if result.check.kind == "command" and result.executions:
        return result.platform, result.executions[-1].command  # `build` comes before it.
    return result.platform, f"{result.check.fingerprint} {finding.id}"


def _is_red(finding: Finding) -> bool:
    return finding.blocks and finding.verdict.exit_code is ExitCode.FAILED


def _whole(check: PlannedCheck) -> PlannedCheck:
    return replace(check, shard="")
