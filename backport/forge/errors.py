"""The errors that a forge raises when a request fails."""

from backport_evidence.errors import GitHubError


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
