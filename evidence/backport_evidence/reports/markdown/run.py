"""The Markdown sections about a run: checks, findings, output and environment."""

from collections.abc import Iterator, Sequence

from backport_evidence.model.run import RANK, CheckResult, Finding, Run, Verdict
from backport_evidence.reports import summary
from backport_evidence.reports.escaping import code, fence, folded, prose, table
from backport_evidence.reports.markdown.timing import timing_sections
from backport_evidence.reports.size_limit import DetailLevel, capped_table
from backport_evidence.reports.summary import proof_name, proof_summary
from backport_evidence.text import excerpt, first_few
from backport_evidence.verdicts.proofs import proofs

_NAMED_PROOFS = 5


def run_sections(run: Run, detail: DetailLevel) -> Iterator[str]:
    yield "### Checks"
    yield _by_platform(run) if len(run.platforms) > 1 else _by_check(run)
    yield from _pending(run)
    findings = sorted(summary.placed_findings(run), key=lambda finding: RANK[finding.verdict])
    yield from _attention([each for each in findings if each.blocks or each.warning], detail)
    yield from timing_sections(run, detail)
    yield from _proofs(run, detail)
    for title, listed in (
        ("In quarantine: they do not block", [each for each in findings if each.quarantined]),
        ("Fixed: fail on base, pass on head", [each for each in findings if each.verdict is Verdict.FIXED]),
        ("Preexisting: fail the same way on base", [each for each in findings if each.verdict is Verdict.PREEXISTING]),
        ("Unproven: pass on head, but show no fix", [each for each in findings if each.unproven]),
        ("Passed, with what was found", [each for each in findings if _is_informative_pass(each)]),
        ("Skipped", [each for each in findings if each.verdict is Verdict.SKIPPED and not each.warning]),
    ):
        if listed and detail.extras:
            yield folded(f"{title} ({len(listed)})", _findings_table(listed, detail.extras, detail))
    # One case of a parametrised test stands for the others.
    shown = {
        (each.check, each.id.partition("[")[0]): each
        for each in findings
        if each.output and each.verdict in (Verdict.FIXED, Verdict.PASSED) and not each.warning
    }
    yield from _outputs("Output of what passed, or of base where it is fixed", list(shown.values()), detail)
    if detail.extras:
        yield folded("Commands and environment", "\n\n".join(_conditions(run, detail)))


def _by_check(run: Run) -> str:
    rows = [
        (
            code(result.check.label),
            _verdict(summary.check_verdict(result.findings)),
            summary.counts(result.findings),
            summary.effort(result) if result.seconds else "",
        )
        for result in run.results
    ]
    return table(("Check", "Verdict", "Results", "Time"), rows)


def _by_platform(run: Run) -> str:
    cells: dict[str, dict[str, str]] = {}
    for result in run.results:
        cell = f"{_verdict(summary.check_verdict(result.findings))}: {summary.counts(result.findings)}"
        carried = f" ({summary.carried_over(result)})" if result.carried_from else ""
        cells.setdefault(result.check.label, {})[result.platform] = cell + carried
    rows = [(code(name), *(row.get(platform, "") for platform in run.platforms)) for name, row in cells.items()]
    return table(("Check", *map(prose, run.platforms)), rows)


def _attention(findings: Sequence[Finding], detail: DetailLevel) -> Iterator[str]:
    if not findings:
        return
    yield f"### Needs attention ({len(findings)})"
    yield _findings_table(findings, detail.rows, detail)
    yield from _outputs("Output", findings, detail)


def _proofs(run: Run, detail: DetailLevel) -> Iterator[str]:
    rows = []
    for proof in proofs(run):
        names = [code(proof_name(each)) for each in proof.shown_by]
        rows.append((proof.cause.label, proof_summary(proof), first_few(names, _NAMED_PROOFS) if detail.width else ""))
    if rows:
        yield "### Proof"
        yield capped_table(("Source", "Its tests and checks", "Which"), rows, detail.rows)


def _outputs(title: str, findings: Sequence[Finding], detail: DetailLevel) -> Iterator[str]:
    outputs = []
    for finding in [each for each in findings if each.output][: detail.outputs]:
        text = excerpt(finding.output, detail.output_lines, detail.width)
        outputs += [f"{code(finding.check)}, {code(finding.id)}", fence(text)]
    if outputs:
        yield folded(title, "\n\n".join(outputs))


def _pending(run: Run) -> Iterator[str]:
    waiting: dict[str, list[str]] = {}
    for result in run.results:
        if result.pending_on:
            waiting.setdefault(result.pending_on, []).append(code(result.check.name))
    for hardware, checks in waiting.items():
        yield f"Still to run on **{prose(hardware)}**: {', '.join(checks)}."


def _is_informative_pass(finding: Finding) -> bool:
    return finding.verdict is Verdict.PASSED and bool(finding.detail) and not (finding.unproven or finding.warning)


def _facts(result: CheckResult, detail: DetailLevel) -> Iterator[str]:
    yield from map(prose, result.remarks)
    if result.models:
        yield f"Models: {', '.join(map(code, result.models))}"
    if result.peak_memory:
        peaks = (f"{used / 2**20:,.0f} MiB on {side}" for side, used in sorted(result.peak_memory.items()))
        yield f"Peak device memory: {', '.join(peaks)}"
    if result.artifacts:
        listed = [f"{code(each.path)} ({each.size:,} bytes)" for each in result.artifacts[: detail.outputs]]
        more = len(result.artifacts) - len(listed)
        yield f"Kept with the run: {', '.join(listed)}{f', and {more} more' if more else ''}"


def _findings_table(findings: Sequence[Finding], most: int, detail: DetailLevel) -> str:
    rows = [
        (
            "⚠️ " * each.warning
            + _bold(summary.verdict_of(each), each.blocks)
            + (f", caused by {summary.cause_of(each)}" if each.caused_by else ""),
            code(each.check),
            code(each.id),
            code(each.detail, detail.width) if detail.width else "",
        )
        for each in findings
    ]
    return capped_table(("Verdict", "Check", "Test or file", "Detail"), rows, most)


def _conditions(run: Run, detail: DetailLevel) -> Iterator[str]:
    commands = [
        (
            code(result.check.name),
            prose(each.side),
            code(each.command),
            "" if each.exit_code is None else str(each.exit_code),
        )
        for result in run.results
        for each in result.executions
    ]
    if commands:
        yield capped_table(("Check", "Side", "Command", "Exit"), commands, detail.extras)
    facts = [
        f"{code(summary.placed_name(result, run))}: {fact}" for result in run.results for fact in _facts(result, detail)
    ]
    facts.append(f"Configuration: {prose(run.configuration)}")
    yield "\n".join(f"- {fact}" for fact in facts)
    for environment in filter(lambda each: each.python, (run.environment, *run.other_environments)):
        driver = f", driver {prose(environment.driver)}" if environment.driver else ""
        accelerators = prose(", ".join(environment.accelerators)) or "no accelerator"
        yield f"Python {prose(environment.python)} on {prose(environment.system)}, with {accelerators}{driver}."
        if environment.packages and not detail.reduced:
            yield fence(" ".join(f"{name}=={version}" for name, version in environment.packages.items()))


def _verdict(verdict: Verdict) -> str:
    return _bold(verdict, verdict.blocks)


def _bold(text: str, wanted: bool) -> str:
    return f"**{text}**" if wanted else str(text)
