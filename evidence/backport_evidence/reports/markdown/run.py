"""Writes the Markdown sections about a run. `report` puts them in order."""

from collections.abc import Callable, Iterator, Sequence

from backport_evidence.model.run import CheckResult, Finding, Run, Verdict
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, fence, folded, prose, table
from backport_evidence.reports.size_limit import DetailLevel, capped_table
from backport_evidence.text import excerpt, first_few
from backport_evidence.verdicts.diff_coverage import PrCoverage
from backport_evidence.verdicts.proofs import proofs

_GROUPS: dict[str, Callable[[Finding], bool]] = {
    "In quarantine: they do not block": lambda finding: finding.quarantined,
    "Fixed: fail on base, pass on head": lambda finding: finding.verdict is Verdict.FIXED,
    "Preexisting: fail the same way on base": lambda finding: finding.verdict is Verdict.PREEXISTING,
    "Unproven: pass on head, but show no fix": lambda finding: finding.unproven,
    "Passed, with what was found": lambda finding: (
        finding.verdict is Verdict.PASSED and bool(finding.detail) and not (finding.unproven or finding.warning)
    ),
    "Skipped": lambda finding: finding.verdict is Verdict.SKIPPED and not finding.warning,
}


def checks(run: Run) -> Iterator[str]:
    yield "### Checks"
    yield _table_by_platform(run) if len(run.platforms) > 1 else _table_by_check(run)
    waiting: dict[str, list[str]] = {}
    for result in run.results:
        if result.pending_on:
            waiting.setdefault(result.pending_on, []).append(code(result.check.name))
    for hardware, names in waiting.items():
        yield f"Still to run on **{prose(hardware)}**: {', '.join(names)}."


def needs_attention(worst_first: Sequence[Finding], detail: DetailLevel) -> Iterator[str]:
    if findings := [finding for finding in worst_first if finding.blocks or finding.warning]:
        yield f"### Needs attention ({len(findings)})"
        yield _findings_table(findings, detail.rows, detail)
        yield from _outputs("Output", findings, detail)


def proof(run: Run, detail: DetailLevel) -> Iterator[str]:
    """Yields, for each pull request, the tests and checks of its own that fail on base and pass on head."""
    rows = []
    for found in proofs(run):
        names = [code(summary.proof_name(finding)) for finding in found.shown_by]
        rows.append((found.cause.label, summary.proof_summary(found), first_few(names, 5) if detail.width else ""))
    if rows:
        yield "### Proof"
        yield capped_table(("Source", "Its tests and checks", "Which"), rows, detail.rows)


def coverage(prs: Sequence[PrCoverage], detail: DetailLevel) -> Iterator[str]:
    rows = []
    for pr in prs:
        unrun = first_few(list(map(code, pr.places("not run"))), 5) if detail.width else ""
        rows.append((pr.cause.label, prose(summary.coverage_summary(pr)), unrun))
    if rows:
        yield "### Diff coverage"
        yield capped_table(("Source", "In checks that passed", "Not run"), rows, detail.rows)


def other_findings(worst_first: Sequence[Finding], detail: DetailLevel) -> Iterator[str]:
    """Yields the findings that are only good to know, in collapsed groups."""
    for title, belongs in _GROUPS.items():
        findings = list(filter(belongs, worst_first))
        if findings and detail.extras:
            yield folded(f"{title} ({len(findings)})", _findings_table(findings, detail.extras, detail))
    shown = {
        (finding.check, finding.id.partition("[")[0]): finding  # One case of a parametrised test stands for the others.
        for finding in worst_first
        if finding.output and finding.verdict in (Verdict.FIXED, Verdict.PASSED) and not finding.warning
    }
    yield from _outputs("Output of what passed, or of base where it is fixed", list(shown.values()), detail)


def commands_and_environment(run: Run, detail: DetailLevel) -> Iterator[str]:
    if not detail.extras:
        return
    commands, facts = [], []
    for result in run.results:
        for execution in result.executions:
            exit_code = "" if execution.exit_code is None else str(execution.exit_code)
            commands.append((code(result.check.name), prose(execution.side), code(execution.command), exit_code))
        facts += [f"- {code(summary.placed_name(result, run))}: {fact}" for fact in _facts(result, detail)]
    blocks = [capped_table(("Check", "Side", "Command", "Exit"), commands, detail.extras)] if commands else []
    blocks.append("\n".join([*facts, f"- Configuration: {prose(run.configuration)}"]))
    for machine in run.environment, *run.other_environments:
        if machine.python:
            driver = f", driver {prose(machine.driver)}" if machine.driver else ""
            accelerators = prose(", ".join(machine.accelerators)) or "no accelerator"
            blocks.append(f"Python {prose(machine.python)} on {prose(machine.system)}, with {accelerators}{driver}.")
            if machine.packages and not detail.reduced:
                blocks.append(fence(" ".join(f"{name}=={version}" for name, version in machine.packages.items())))
    yield folded("Commands and environment", "\n\n".join(blocks))


def _table_by_check(run: Run) -> str:
    rows = []
    for result in run.results:
        time = summary.effort(result) if result.seconds else ""
        rows.append((code(result.check.label), _check_verdict(result), summary.counts(result.findings), time))
    return table(("Check", "Verdict", "Results", "Time"), rows)


def _table_by_platform(run: Run) -> str:
    cells: dict[str, dict[str, str]] = {}
    for result in run.results:
        cell = f"{_check_verdict(result)}: {summary.counts(result.findings)}"
        carried = f" ({summary.carried_over(result)})" if result.carried_from else ""
        cells.setdefault(result.check.label, {})[result.platform] = cell + carried
    rows = [(code(name), *(row.get(platform, "") for platform in run.platforms)) for name, row in cells.items()]
    return table(("Check", *map(prose, run.platforms)), rows)


def _check_verdict(result: CheckResult) -> str:
    verdict = summary.check_verdict(result.findings)
    return f"**{verdict}**" if verdict.blocks else verdict


def _findings_table(findings: Sequence[Finding], most: int, detail: DetailLevel) -> str:
    rows = []
    for finding in findings:
        icon = "⚠️ " if finding.warning else ""
        verdict = f"**{summary.verdict_of(finding)}**" if finding.blocks else summary.verdict_of(finding)
        cause = f", caused by {summary.cause_of(finding)}" if finding.caused_by else ""
        rows.append((icon + verdict + cause, code(finding.check), code(finding.id), detail.code(finding.detail)))
    return capped_table(("Verdict", "Check", "Test or file", "Detail"), rows, most)


def _outputs(title: str, findings: Sequence[Finding], detail: DetailLevel) -> Iterator[str]:
    outputs = []
    for finding in [finding for finding in findings if finding.output][: detail.outputs]:
        text = excerpt(finding.output, detail.output_lines, detail.width)
        outputs += [f"{code(finding.check)}, {code(finding.id)}", fence(text)]
    if outputs:
        yield folded(title, "\n\n".join(outputs))


def _facts(result: CheckResult, detail: DetailLevel) -> Iterator[str]:
    yield from map(prose, result.remarks)
    if result.models:
        yield f"Models: {', '.join(map(code, result.models))}"
    if result.peak_memory:
        peaks = (f"{used / 2**20:,.0f} MiB on {side}" for side, used in sorted(result.peak_memory.items()))
        yield f"Peak device memory: {', '.join(peaks)}"
    if result.artifacts:
        listed = [f"{code(file.path)} ({file.size:,} bytes)" for file in result.artifacts[: detail.outputs]]
        more = len(result.artifacts) - len(listed)
        yield f"Kept with the run: {', '.join(listed)}{f', and {more} more' if more else ''}"
