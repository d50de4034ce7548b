"""The Markdown sections about a run: checks, findings, output and environment."""

from collections.abc import Iterator, Sequence

from backport_evidence.reports import words
from backport_evidence.reports.detail import Detail, capped_table
from backport_evidence.reports.inert import code, fence, folded, prose, table
from backport_evidence.runs import Finding, Run, Verdict

_RANK = {verdict: rank for rank, verdict in enumerate(Verdict)}


def run_sections(run: Run, detail: Detail) -> Iterator[str]:
    yield "### Checks"
    rows = [
        (
            code(result.check.name),
            _verdict(words.check_verdict(result.findings)),
            words.counts(result.findings),
            f"{result.seconds:.1f} s" if result.seconds else "",
        )
        for result in run.results
    ]
    yield table(("Check", "Verdict", "Results", "Time"), rows)
    findings = sorted(run.findings, key=lambda finding: _RANK[finding.verdict])
    yield from _attention([each for each in findings if each.verdict.blocks or each.warning], detail)
    for summary, listed in (
        ("Fixed: fail on base, pass on head", [each for each in findings if each.verdict is Verdict.FIXED]),
        ("Preexisting: fail the same way on base", [each for each in findings if each.verdict is Verdict.PREEXISTING]),
        ("Unproven: pass on head, but show no fix", [each for each in findings if each.unproven]),
        ("Skipped", [each for each in findings if each.verdict is Verdict.SKIPPED and not each.warning]),
    ):
        if listed and detail.extras:
            yield folded(f"{summary} ({len(listed)})", _findings_table(listed, detail.extras, detail))
    if detail.extras:
        yield folded("Commands and environment", "\n\n".join(_conditions(run, detail)))


def _attention(findings: Sequence[Finding], detail: Detail) -> Iterator[str]:
    if not findings:
        return
    yield f"### Needs attention ({len(findings)})"
    yield _findings_table(findings, detail.rows, detail)
    outputs = []
    for finding in [each for each in findings if each.output][: detail.outputs]:
        text = words.excerpt(finding.output, detail.output_lines, detail.width)
        outputs += [f"{code(finding.check)}, {code(finding.id)}", fence(text)]
    if outputs:
        yield folded("Output", "\n\n".join(outputs))


def _findings_table(findings: Sequence[Finding], most: int, detail: Detail) -> str:
    rows = [
        (
            "⚠️ " * each.warning + _verdict(each.verdict),
            code(each.check),
            code(each.id),
            code(each.detail, detail.width) if detail.width else "",
        )
        for each in findings
    ]
    return capped_table(("Verdict", "Check", "Test or file", "Detail"), rows, most)


def _conditions(run: Run, detail: Detail) -> Iterator[str]:
    commands = [
        (code(result.check.name), each.side, code(each.command), "" if each.exit_code is None else str(each.exit_code))
        for result in run.results
        for each in result.executions
    ]
    if commands:
        yield capped_table(("Check", "Side", "Command", "Exit"), commands, detail.extras)
    environment = run.environment
    facts = [f"{code(result.check.name)}: {prose(remark)}" for result in run.results for remark in result.remarks]
    facts += [
        f"Configuration: {prose(run.configuration)}",
        f"Python {prose(environment.python)} on {prose(environment.system)}",
        f"Accelerator: {prose(', '.join(environment.accelerators)) or 'none'}",
    ]
    yield "\n".join(f"- {fact}" for fact in facts)
    if environment.packages and not detail.reduced:
        yield fence(" ".join(f"{name}=={version}" for name, version in environment.packages.items()))


def _verdict(verdict: Verdict) -> str:
    return f"**{verdict}**" if verdict.blocks else str(verdict)
