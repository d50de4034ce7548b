"""What the rest of the product may ask of a forge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence

from backport.forge.model import (
    Comment,
    CommitStatus,
    Issue,
    ListedPull,
    Pull,
    ReleasePull,
    RemoteState,
    RepoAddress,
    Triage,
)
from backport.git.repository import Commit, Repository
from backport_evidence.model.external_results import ExternalResults


class Forge(ABC):
    """One repository on a forge. A request that fails raises `model.ApiError`, which names the next step.

    Every write may be repeated: one that failed is mended by running the command again.
    """

    name: str  # as people call the service
    address: RepoAddress

    @abstractmethod
    def is_named(self, slug: str) -> bool:
        """Whether `slug` is this repository. It, or the address's own, may be from before a rename."""

    # The account

    @abstractmethod
    def require_token(self) -> None:
        """Refuses if there is no token. A public repository's PRs can be read without one."""

    @property
    @abstractmethod
    def login(self) -> str:
        """The token's account, as `Comment.author` names it."""

    @abstractmethod
    def can_write(self, login: str) -> bool:
        """Whether that account may push to the repository."""

    # Finding PRs

    @abstractmethod
    def pull(self, number: int) -> Pull | None:
        """Returns the PR, or None if it does not exist or cannot be seen."""

    @abstractmethod
    def pulls_from(self, slug: str, branch: str, onto: str | None) -> list[Pull]:
        """Returns the open PRs from a branch of `slug`, and at least those closed ones for `onto`, newest first."""

    def comes_from(self, pull: Pull, slug: str) -> bool:
        """Whether the PR's branch is in `slug`. A fork goes by its owner, since it may have been renamed."""
        if pull.head_slug in (None, self.address.slug):
            return pull.head_slug is not None and self.is_named(slug)
        return _owner(pull.head_slug or "") == _owner(slug) and not self.is_named(slug)

    @abstractmethod
    def open_pulls(self, base: str) -> list[Pull]:
        """Returns the open PRs into `base`, newest first. It may stop at a hundred."""

    @abstractmethod
    def landed_commits(self, pull: Pull, last: Commit, repository: Repository) -> list[Commit]:
        """Returns the commits, oldest first, that a squashed or rebased PR put on its base. `last` is its last."""

    @abstractmethod
    def closed_pulls(self, base: str, labels: Sequence[str], milestone: str | None) -> list[ListedPull]:
        """Returns the PRs with all the labels and the milestone that were merged into `base`, or closed unmerged.

        A label or a milestone that does not exist is refused. `merged_prs` finds those that a merge bot landed.
        """

    @abstractmethod
    def recent_pulls(self, base: str) -> Iterator[ListedPull]:
        """Yields the merged and closed PRs into `base`, the last updated first."""

    @abstractmethod
    def descriptions(self, numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Yields the body of each of these PRs that can be seen."""

    @abstractmethod
    def release_pulls(self, base: str) -> list[ReleasePull]:
        """Returns the open and merged PRs into `base`, and the newest hundred open ones, which may be stacked on it."""

    @abstractmethod
    def labelled_pulls(self, label: str) -> list[Pull]:
        """Returns the open PRs that have the label."""

    # Issues

    @abstractmethod
    def issues(self, label: str) -> list[Issue]:
        """Returns the open and closed issues that have the label."""

    @abstractmethod
    def create_issue(self, title: str, body: str, label: str, find: Callable[[], Issue | None]) -> Issue:
        """Opens an issue, and makes the label if need be. After a failure, `find` tells whether it was stored."""

    @abstractmethod
    def edit_issue(self, number: int, body: str) -> None: ...

    # Writing a PR

    @abstractmethod
    def create_pull(
        self, slug: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> tuple[Pull, bool]:
        """Opens a PR. Returns it, and whether it is certain to be new; if not, another run may have commented on it."""

    def edit_pull(self, pull: Pull, **wanted: str) -> Pull:
        """Sends those of `title`, `body` and `base` that differ. If none does, it returns `pull` itself."""
        changes = {
            key: text
            for key, text in wanted.items()
            if text.replace("\r\n", "\n") != getattr(pull, key).replace("\r\n", "\n")
        }
        if not changes:
            return pull
        self._update_pull(pull, changes)
        return pull._replace(**changes)  # type: ignore[arg-type]

    @abstractmethod
    def _update_pull(self, pull: Pull, changes: dict[str, str]) -> None: ...

    @abstractmethod
    def add_triage(self, pull: Pull, present: Triage, missing: Triage) -> Triage:
        """Adds a milestone, labels and assignees. Returns what the PR then has, since a forge may drop some."""

    @abstractmethod
    def request_reviews(self, pull: Pull, reviewers: Sequence[str]) -> list[str]:
        """Asks users and teams for a review, and returns those who cannot be asked."""

    # Comments

    @abstractmethod
    def comments(self, number: int) -> list[Comment]:
        """Returns the comments of a PR or an issue, oldest first."""

    @abstractmethod
    def create_comment(self, number: int, body: str, find: Callable[[], Comment | None]) -> Comment:
        """Posts a comment. After a failed request, `find` tells whether it was stored all the same."""

    @abstractmethod
    def edit_comment(self, number: int, comment: int, body: str) -> None: ...

    @abstractmethod
    def delete_comment(self, number: int, comment: int) -> None:
        """Deletes a comment, unless it is gone already."""

    # What decides whether a PR can be merged

    @abstractmethod
    def read_state(
        self, number: int | None, base: str, head: str, sources: Collection[int], *, checks: bool, teams: bool
    ) -> RemoteState:
        """Reads PR `number`, if there is one yet. `checks` and `teams` ask for its checks and reviewing teams."""

    @abstractmethod
    def read_checks(self, commit: str) -> ExternalResults | None:
        """Returns what other CI has said of the commit, or None if the forge does not have it."""

    @abstractmethod
    def set_status(self, commit: str, status: CommitStatus) -> None: ...

    @abstractmethod
    def set_draft(self, pull: Pull, draft: bool) -> None: ...

    @abstractmethod
    def enable_auto_merge(self, pull: Pull, method: str, head: str) -> None:
        """Lets the PR merge itself once its requirements are met. It is refused if the PR's base has none."""

    @abstractmethod
    def disable_auto_merge(self, pull: Pull) -> None: ...


def _owner(slug: str) -> str:
    return slug.partition("/")[0].lower()
