"""Warnings for a series: the reverts and fixes of its PRs that it leaves behind."""

import re
from collections.abc import Sequence

from backport.picking import presence
from backport.picking.refs import pr_number
from backport.repository import Repository
from backport_evidence.series import Notice, Step


def sequel_warnings(
    repository: Repository, steps: Sequence[Step], source: str, target: str
) -> dict[str, tuple[Notice, ...]]:
    """By the steps' source commits. `source` is the tip of the branch that they landed on."""
    asked = {step.source for step in steps}
    later = [commit for commit in repository.log(source, f"^{target}") if commit.id not in asked]
    warnings: dict[str, tuple[Notice, ...]] = {}
    for step in steps:
        name = re.compile(step.source[:7] + (rf"|#{step.pr}\b" if step.pr else ""))
        for commit in later:
            if not name.search(commit.message) or not repository.git.is_ancestor(step.source, commit.id):
                continue
            sequel = Step(commit.id, "pending", pr_number(commit))
            found = presence.trace(repository, [sequel], target)
            if not (found and found.applied):
                kind = "reverted" if "revert" in commit.subject.lower() else "follow-up"
                notice = Notice(kind, f"{sequel.label} came later and names it: {commit.subject}")
                warnings[step.source] = (*warnings.get(step.source, ()), notice)
    return warnings
