"""What the parts of the `compatibility` check report, and the verdict for each."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from backport_evidence.model.backport import Cause
from backport_evidence.model.run import Finding, Verdict


class Severity(Enum):
    NOTE = auto()  # It is only listed.
    CHANGED = auto()  # A promise has changed, perhaps on purpose. It is a warning, unless the check is `strict`.
    BROKEN = auto()  # It cannot work, and blocks.
    UNCHECKED = auto()  # Something could not be looked at. It is a warning, unless the check is `strict`.
    SKIPPED = auto()  # The same, for what is usual in some projects. It is only listed.
    NOT_RUN = auto()  # The same, for what the user has asked for. It blocks.


class Incompatibility(NamedTuple):
    """One thing that a series changes or breaks for the release's users."""

    id: str  # what `accept` calls it, such as "shop.total(currency)" or "--port"
    severity: Severity
    detail: str
    paths: tuple[str, ...]  # the changed files that may have caused it
    output: str = ""


_VERDICTS = {
    Severity.NOTE: Verdict.PASSED,
    Severity.CHANGED: Verdict.PASSED,
    Severity.BROKEN: Verdict.REGRESSED,
    Severity.UNCHECKED: Verdict.SKIPPED,
    Severity.SKIPPED: Verdict.SKIPPED,
    Severity.NOT_RUN: Verdict.NOT_RUN,
}
_WHEN_STRICT = {Severity.CHANGED: Severity.BROKEN, Severity.UNCHECKED: Severity.NOT_RUN}


def accepting_pattern(id: str, accept: Iterable[str]) -> str | None:
    """Returns the first key of an `accept` table that matches a finding's id. A bracket stands for itself."""
    return next((name for name in accept if fnmatchcase(id, name.replace("[", "[[]"))), None)


def judge_incompatibilities(
    check: str, found: Iterable[tuple[Incompatibility, tuple[Cause, ...]]], accept: Mapping[str, str], *, strict: bool
) -> list[Finding]:
    """Returns a finding for each, or else one that says that the check passed."""
    findings = []
    for (id, severity, detail, _, output), causes in found:
        if accepted := accepting_pattern(id, accept):
            severity, detail = Severity.NOTE, f"{detail} Accepted: {accept[accepted]}"
        elif strict:
            severity = _WHEN_STRICT.get(severity, severity)
        warning = severity in _WHEN_STRICT
        findings.append(Finding(check, id, _VERDICTS[severity], detail, output, warning=warning, caused_by=causes))
    if any(finding.verdict is not Verdict.SKIPPED for finding in findings):
        return findings
    return [Finding(check, check, Verdict.PASSED), *findings]
