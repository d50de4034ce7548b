"""A share of a run, and the joining of a check's shares."""

import re
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import CheckResult, Finding, PlannedCheck, worst_of_each

IDLE = "(this shard)"  # the id of a finding which says that no test ran here, though some may have elsewhere
MOST_SHARDS = 1000


class Shard(NamedTuple):
    number: int = 1
    total: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
        if not match or not 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS:
            raise ValueError(f"{text!r} is not a shard such as 1/4. They count from 1, up to {MOST_SHARDS}.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def owns(self, place: int) -> bool:
        """Whether the item at this index, from 0, is dealt to this shard."""
        return place % self.total == self.number - 1


def join_parts(check: PlannedCheck, parts: Sequence[CheckResult]) -> CheckResult:
    """Joins the results of a check's shards. Where two have the same test, the worse verdict stands.

    Raises ValueError if a part's shard cannot be parsed.
    """
    parts = [part for part in parts if not part.pending_on] or parts  # Another machine had the hardware.
    findings = worst_of_each(finding for part in parts for finding in part.findings if finding.id != IDLE)
    gaps = [Finding.not_run(check.name, "No bundle has it.", id=f"(shard {shard})") for shard in _missing(parts)]
    all_idle = all(any(finding.id == IDLE for finding in part.findings) for part in parts)
    if not gaps and (all_idle or not findings):
        gaps = [Finding.not_run(check.name, "No test ran in any shard.")]
    return replace(
        parts[0],
        check=check,
        platform=check.platform,
        findings=(*findings, *gaps),
        lines_run=reduce(or_, (part.lines_run for part in parts)),
        seconds=sum(part.seconds for part in parts),
        executions=tuple(execution for part in parts for execution in part.executions),
        remarks=tuple(dict.fromkeys(remark for part in parts for remark in part.remarks)),
        artifacts=tuple(artifact for part in parts for artifact in part.artifacts),
        deselected_tests=tuple(dict.fromkeys(test for part in parts for test in part.deselected_tests)),
        imported_tests=tuple(dict.fromkeys(path for part in parts for path in part.imported_tests)),
    )


def _missing(parts: Sequence[CheckResult]) -> list[Shard]:
    """Returns the fewest shards that would complete a set. Shards of different totals do not complete each other."""
    present = {Shard.parse(part.check.shard) if part.check.shard else Shard() for part in parts}
    totals = sorted({shard.total for shard in present})
    wanted = ([Shard(number, total) for number in range(1, total + 1)] for total in totals)
    return min(([shard for shard in shards if shard not in present] for shards in wanted), key=len)
