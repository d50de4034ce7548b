"""Renders the verdicts as JUnit XML, for a CI system's test view."""

from collections.abc import Sequence
from xml.etree import ElementTree

from backport_evidence.model.evidence import Evidence
from backport_evidence.model.run import Finding, Verdict
from backport_evidence.reports.summary import headline, is_excused, placed_name
from backport_evidence.text import printable

_TAGS = {
    Verdict.REGRESSED: "failure",
    Verdict.FAILED: "failure",
    Verdict.INCONCLUSIVE: "error",
    Verdict.NOT_RUN: "error",
    Verdict.PREEXISTING: "skipped",
    Verdict.SKIPPED: "skipped",
}


def render_junit(evidence: Evidence) -> str:
    root = ElementTree.Element("testsuites", name="backport")
    if evidence.run is None or evidence.stale:
        # Without this, missing or outdated evidence would show as green.
        state, advice, _ = headline(evidence)
        _add_suite(root, "evidence", [Finding.not_run("evidence", f"{state}: {advice}", id="current")])
    if evidence.run:
        for result in evidence.run.results:
            _add_suite(root, placed_name(result, evidence.run), result.findings)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _add_suite(root: ElementTree.Element, name: str, findings: Sequence[Finding]) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name=name, tests=str(len(findings)))
    for finding in findings:
        case = ElementTree.SubElement(suite, "testcase", classname=name, name=printable(finding.id))
        if tag := "skipped" if is_excused(finding) else _TAGS.get(finding.verdict):
            outcome = ElementTree.SubElement(case, tag, type=finding.verdict, message=printable(finding.detail))
            outcome.text = printable(finding.output)
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
