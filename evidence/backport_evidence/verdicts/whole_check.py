"""Judges what a check's findings show together: whether anything passed, and whether failures only lacked a file."""

import json
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.text import count, first_few

NOTHING_PASSED = "(nothing passed)"
UNSHARED = "(share)"


def require_a_pass(check: str, findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """Makes a check `not-run` if it has only old or quarantined failures. `findings` must be those of every shard."""
    failures = [finding for finding in findings if finding.verdict is Verdict.PREEXISTING or finding.verdict.blocks]
    if not failures or any(finding.passed or finding.blocks for finding in findings):
        return tuple(findings)
    first, advice = failures[0], "Mend it, or switch it off with `enabled = false`."
    if len(failures) == 1 and first.id == check:
        reason = f"It fails on base too, so it shows nothing about the change. {advice} {first.detail}"
        unjudged = replace(first, verdict=Verdict.NOT_RUN, detail=reason, warning=False)
        return tuple(unjudged if finding is first else finding for finding in findings)
    reason = f"Nothing passed on head, and {count(len(failures), 'failure')} on base too or in quarantine cannot show"
    reason += f" that the change works. {advice} {first.id}: {first.detail}"
    return (*findings, Finding.not_run(check, reason, id=NOTHING_PASSED, output=first.output))


def with_unshared_paths(
    findings: Sequence[Finding], lacked_by: Callable[[str], Sequence[str]], share: Sequence[str]
) -> list[Finding]:
    """Names the paths of the checkout that failures lacked. `lacked_by` finds them in a failure's text.

    A failure that base does not pass either is then `not-run`. The old failures get one warning between them.
    """
    judged, old = [], dict[str, Sequence[str]]()
    for finding in findings:
        has_failed = finding.blocks or finding.verdict is Verdict.PREEXISTING
        paths = lacked_by(f"{finding.detail}\n{finding.output}") if has_failed else ()
        if paths and finding.blocks:
            verdict = Verdict.NOT_RUN if finding.verdict is Verdict.FAILED else finding.verdict
            judged.append(replace(finding, verdict=verdict, detail=f"{_advice(paths, share)} {finding.detail}"))
            continue
        if paths:
            old[finding.id] = paths
        judged.append(finding)
    if old:
        advice = _advice(sorted({path for paths in old.values() for path in paths}), share)
        reason = f"{advice} It is named by {count(len(old), 'failure')} on both sides, such as {next(iter(old))}."
        judged.append(Finding.skipped(findings[0].check, reason, id=UNSHARED))
    return judged


def _advice(paths: Sequence[str], share: Sequence[str]) -> str:
    line = f"share = {json.dumps(list(dict.fromkeys([*share, *paths])), ensure_ascii=False)}"
    return f"Only your checkout has {first_few(paths, 3)}. Put `{line}` at the top of the configuration."
