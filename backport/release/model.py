"""One row for each PR that has to do with a release."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from backport.git.branches import Tip

State = Literal["reverted", "partial", "asked", "open", "unverified", "release-only", "undone", "landed"]
Verdict = Literal["passed", "stale", "failed", "pending", "none", "unknown"]

# From what needs a person most to what needs nobody. The keys are public, in the JSON.
STATES: dict[State, str] = {
    "reverted": "reverted on {source}",
    "partial": "perhaps incomplete",
    "asked": "asked for",
    "open": "open",
    "unverified": "landed without passing evidence",
    "release-only": "never on {source}",
    "undone": "undone",
    "landed": "landed",
}


@dataclass
class Entry:
    """A PR, or a commit that belongs to none."""

    pr: int | None
    title: str
    authors: list[str]
    state: State
    sources: list[str] = field(default_factory=list)  # its commits on the source branch
    commits: list[str] = field(default_factory=list)  # those of the release that hold it
    backport: int | None = None  # the PR into the release
    evidence: Verdict | None = None
    remarks: list[str] = field(default_factory=list)
    undone_by: str | None = None  # the release's commit

    @property
    def label(self) -> str:
        return f"#{self.pr}" if self.pr else (self.sources or self.commits)[0][:8]

    @property
    def carrier(self) -> str:
        """The backport's PR, or else the release's commit."""
        return f"#{self.backport}" if self.backport else "".join(self.commits[-1:])[:8]


class Gap(NamedTuple):
    """Something that could not be known, and what to do about it."""

    message: str
    hint: str


class Release(NamedTuple):
    source: Tip
    target: Tip
    base: str  # the release's commit before the first landing that is shown
    entries: list[Entry]  # by state, and then in the order of landing
    gaps: list[Gap]
    has_forge: bool  # whether the forge was read
    complete: bool  # False if the clone is shallow, or a branch has too many commits to read

    @property
    def counts(self) -> dict[State, int]:
        counted = Counter(entry.state for entry in self.entries)
        return {state: counted[state] for state in STATES}

    @property
    def tally(self) -> str:
        words = (f"{number} {STATES[state]}" for state, number in self.counts.items() if number)
        return ", ".join(words).replace("{source}", self.source.name) or "nothing of its own yet"
