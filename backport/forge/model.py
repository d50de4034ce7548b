"""The values that a forge takes and returns, and the errors that it raises when a request fails."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from backport_evidence.errors import GitHubError, RefusedError, did_you_mean
from backport_evidence.model.external_results import ExternalResults

SLUG = re.compile(r"[\w.-]+/[\w.-]+", re.ASCII)
STATUS_NAME = "backport/evidence"


class RepoAddress(NamedTuple):
    api: str
    host: str
    slug: str  # OWNER/NAME
    trusted: bool  # whether a token in the environment is meant for this host
    forge: Literal["github", "gitea"] = "github"
    unknown_site: str | None = None  # the server to ask, if `forge` is a guess


class Pull(NamedTuple):
    number: int
    title: str
    body: str
    url: str
    open: bool
    base: str
    head_commit: str
    merge_commit: str | None = None  # only once it is merged
    commits: int = 0
    node: str = ""  # the forge's internal id
    author: str = ""
    head_branch: str = ""
    head_slug: str | None = None  # the address's slug, or a fork's; None once the fork is deleted
    labels: tuple[str, ...] = ()


class ListedPull(NamedTuple):
    """A closed PR, as a search lists it."""

    number: int
    title: str
    author: str | None
    labels: tuple[str, ...]
    merged_at: str  # ISO 8601 in UTC, so it sorts as text
    updated_at: str
    commit: str | None  # the last one that it put on its base
    merged: bool = True  # If not, `merged_at` is when it was closed.

    def has_labels(self, labels: Iterable[str]) -> bool:
        return {label.casefold() for label in labels} <= {label.casefold() for label in self.labels}


class Comment(NamedTuple):
    id: int
    author: str | None
    body: str
    url: str


class CommitStatus(NamedTuple):
    """Our status on a commit. The forge has no field for `base`, so it is stored at the end of the description."""

    state: str
    summary: str
    base: str | None = None  # the first 12 digits of the base, if the state is the verdict of a current run
    url: str | None = None

    @classmethod
    def parse(cls, state: str, description: str | None, url: str | None) -> "CommitStatus":
        description = description or ""
        match = re.fullmatch(r"(.*) \(against base ([0-9a-f]{12})\)", description, re.DOTALL)
        return cls(state, match[1], match[2], url) if match else cls(state, description, None, url)

    @property
    def description(self) -> str:
        return f"{self.summary} (against base {self.base})" if self.base else self.summary


class ReleasePull(NamedTuple):
    pull: Pull
    read_status: Callable[[], CommitStatus | None]  # ours, on its head; this may take a request


class Issue(NamedTuple):
    number: int
    body: str
    url: str
    open: bool
    labels: tuple[str, ...]


class Triage(NamedTuple):
    labels: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    milestone: int | None = None
    reviewers: tuple[str, ...] = ()  # logins, and teams as ORG/SLUG


class SourcePrState(NamedTuple):
    triage: Triage
    uncommented: bool  # whether it is certain to have no comment of ours
    author: str | None = None  # None for a bot or a deleted account


class PrState(NamedTuple):
    """The state of the backport's PR, and how it got there. The defaults describe a PR that is not open yet."""

    draft: bool = False
    draft_changes: int = 0  # opening it as a draft is one
    auto_merge: bool = False
    merge_changes: int = 0
    triage: Triage = Triage()  # its reviewers are all who were ever asked
    removed: Triage = Triage()
    milestone_removed: bool = False
    complete: bool = True  # whether all that was removed is known


class RemoteState(NamedTuple):
    """Everything that publishing needs to know besides the PR's text and comments."""

    base_tip: str | None
    status: CommitStatus | None
    pull: PrState
    sources: dict[int, SourcePrState]  # without those that the forge does not know
    read_checks: Callable[[], ExternalResults | None]  # may take more requests, and may be refused by itself


class ApiError(GitHubError):
    def __init__(
        self, message: str, *, hint: str, status: int | None, wait: float | None = None, permission: str = ""
    ) -> None:
        super().__init__(message, hint=hint)
        self.status = status
        self.wait = wait  # set when another try may work: the least time to wait for it
        self.permission = permission  # the one that the token lacks
        self.reason = ""  # the forge's own words

    @property
    def is_refusal(self) -> bool:
        """Whether a permission or a feature is missing, which time alone does not mend."""
        return self.wait is None and self.status not in (401, 429)


class NoDraftsError(GitHubError):
    """A draft PR was asked for, and the repository does not offer drafts."""


def unknown_name(slug: str, kind: Literal["label", "milestone"], name: str, known: Iterable[str]) -> RefusedError:
    advice = "Check its spelling." if kind == "label" else "Give its title."
    return RefusedError(f"{slug} has no {kind} '{name}'.", hint=did_you_mean(name, known) + advice)
