"""Tests that run and are shown, but do not block."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport_evidence.model.run import Finding, Verdict, names_test
from backport_validators.system.git_trees import Tree, is_within
from backport_validators.workspace.executor import Executor


def apply_quarantine(entries: Sequence[str], findings: list[Finding], head: Tree, journal: Executor) -> list[Finding]:
    """Flags the findings that `entries` name, and warns of each entry that is no longer needed."""
    files_run = {each.id.partition("::")[0] for each in findings if "::" in each.id}
    flagged: set[str] = set()
    for entry in entries:
        named = [each for each in findings if names_test(entry, each.id)]
        flagged.update(each.id for each in named)
        verdicts = {each.verdict for each in named} - {Verdict.SKIPPED}
        file = entry.partition("::")[0]
        # A file that the selection left out says nothing about its entries.
        if not named and (file in files_run or not any(is_within(path, file) for path in head.files)):
            meant = next((each.id for each in findings if f"{each.id}[".partition("::")[2].startswith(f"{entry}[")), "")
            advice = f"Give its file too, as in {meant}." if meant else "Correct it, or take it out."
            journal.warnings[f"(quarantine) {entry}"] = f"This entry matches no test. {advice}"
        elif verdicts and verdicts <= {Verdict.PASSED, Verdict.FIXED}:
            journal.warnings[f"(quarantine) {entry}"] = "It passes now. Unless it is flaky, take it out of quarantine."
    return [replace(each, quarantined=True) if each.id in flagged else each for each in findings]
