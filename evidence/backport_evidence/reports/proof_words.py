"""What a pull request's proof comes to, in words."""

from backport_evidence.model.run import Finding, Verdict
from backport_evidence.reports.summary import counts
from backport_evidence.text import count
from backport_evidence.verdicts.proofs import Proof


def proof_summary(proof: Proof) -> str:
    if len(proof.shown_by) == 1:
        return "1 fails on base and passes on head"
    if proof.shown_by:
        return f"{len(proof.shown_by)} fail on base and pass on head"
    if not proof.others:
        return "none: no test or check of its own was run"
    if all(each.verdict is Verdict.PASSED for each in proof.others):
        return f"none: {count(len(proof.others), 'result')} of its own passed, but base does not fail them"
    return f"none: {counts(proof.others)}"


def proof_name(finding: Finding) -> str:
    """A test goes by its id, and another check by its name too."""
    return finding.id if "::" in finding.id or finding.id == finding.check else f"{finding.check}: {finding.id}"
