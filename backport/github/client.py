"""The one client for GitHub's API. It returns plain values, and errors that say what to do."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, TypeVar

import requests
from github import Auth, Github, GithubException
from github.PullRequest import PullRequest

from backport.github.address import Address, find_token
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.redaction import hide_secrets

# Later versions leave `merge_commit_sha` out.
API_VERSION = "2022-11-28"
PAUSES = (0.5, 2.0)  # before each further try
PACING = {"seconds_between_requests": 0.25, "seconds_between_writes": 1.0}
_LONGEST_WAIT = 10
_SAFE_TO_RERUN = "Nothing is lost; run the same command again."
T = TypeVar("T")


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


class Comment(NamedTuple):
    id: int
    author: str | None
    body: str
    url: str


class ApiError(GitHubError):
    def __init__(self, message: str, *, hint: str, status: int | None, wait: float | None = None) -> None:
        super().__init__(message, hint=hint)
        self.status = status
        self.wait = wait  # set when another try may work: the least time to wait for it


class Client:
    def __init__(self, address: Address) -> None:
        self.address = address
        self._token = find_token(address)
        if self._token and not (self._token.isascii() and self._token.isprintable()):
            raise RefusedError("The GitHub token holds characters that no token has.", hint="Set it again.")
        self._github = Github(
            auth=Auth.Token(self._token) if self._token else None,
            base_url=address.api,
            api_version=API_VERSION,
            per_page=100,
            lazy=True,
            # PyGithub's own retries resend a POST, and sleep for as long as GitHub asks.
            retry=None,
            seconds_between_requests=PACING["seconds_between_requests"],
            seconds_between_writes=PACING["seconds_between_writes"],
        )
        self._repository = self._github.get_repo(address.slug)

    def require_token(self) -> None:
        if self._token is None:
            host = self.address.host
            also = "" if self.address.trusted else f" together with GH_HOST={host}"
            raise RefusedError(
                f"There is no token for {host}.", hint=f"Set GITHUB_TOKEN{also}, or run `gh auth login`."
            )

    def pull(self, number: int) -> Pull | None:
        def read() -> Pull:
            pull = self._repository.get_pull(number)
            if pull.merged and not pull.merge_commit_sha:
                raise GitHubError(f"GitHub does not say which commit merged #{number}.", hint="Give its commits by id.")
            return _pull(pull)._replace(
                merge_commit=pull.merge_commit_sha if pull.merged else None, commits=pull.commits
            )

        try:
            return self._retried(f"read #{number}", read)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pulls_of(self, commit: str) -> list[int]:
        pulls = self._repository.get_commit(commit).get_pulls
        return self._retried(f"look up commit {commit[:8]}", lambda: [pull.number for pull in pulls()])

    def open_pull(self, head: str, base: str | None) -> Pull | None:
        """`head` is OWNER:BRANCH."""

        def find() -> Pull | None:
            pulls = self._repository.get_pulls(state="open", head=head)
            return next((_pull(pull) for pull in pulls if base in (None, pull.base.ref)), None)

        return self._retried("list pull requests", find)

    def merged_pull(self, head: str, base: str) -> Pull | None:
        """The newest that was merged from `head`."""

        def closed() -> list[int]:
            return [pull.number for pull in self._repository.get_pulls(state="closed", head=head, base=base)]

        pulls = map(self.pull, sorted(self._retried("list pull requests", closed), reverse=True))
        return next((pull for pull in pulls if pull and pull.merge_commit), None)

    def create_pull(self, head: str, base: str, title: str, body: str) -> Pull:
        return self._created_once(
            "open the pull request",
            lambda: _pull(self._repository.create_pull(base=base, head=head, title=title, body=body)),
            lambda: self.open_pull(head, base),
        )

    def edit_pull(self, number: int, title: str, body: str) -> None:
        self._retried(f"update #{number}", lambda: self._repository.get_pull(number).edit(title=title, body=body))

    def comments(self, number: int) -> list[Comment]:
        def read() -> list[Comment]:
            listed = self._repository.get_issue(number).get_comments()
            return [
                Comment(each.id, each.user.login if each.user else None, each.body or "", each.html_url)
                for each in listed
            ]

        return self._retried(f"list the comments of #{number}", read)

    def create_comment(self, number: int, body: str, find: Callable[[], Comment | None]) -> Comment:
        def create() -> Comment:
            comment = self._repository.get_issue(number).create_comment(body)
            return Comment(comment.id, None, body, comment.html_url)

        return self._created_once(f"comment on #{number}", create, find)

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._retried("update the comment", lambda: self._repository.get_issue(number).get_comment(comment).edit(body))

    def delete_comment(self, number: int, comment: int) -> None:
        try:
            self._retried("delete a comment", lambda: self._repository.get_issue(number).get_comment(comment).delete())
        except ApiError as error:
            if error.status != 404:
                raise

    @cached_property
    def login(self) -> str:
        try:
            return self._retried("identify the token", lambda: self._github.get_user().login)
        except ApiError as error:
            if error.status != 403:
                raise
        # A workflow's or an App's token may not ask that way. REST names such an author NAME[bot].
        query = self._github.requester.graphql_query
        _, reply = self._retried("identify the token", lambda: query("query { viewer { login } }", {}))
        return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"

    def _retried(self, purpose: str, call: Callable[[], T]) -> T:
        """For calls that do no harm when they are made twice."""
        for pause in PAUSES:
            try:
                return self._once(purpose, call)
            except ApiError as error:
                if error.wait is None:
                    raise
                time.sleep(max(pause, error.wait))
        return self._once(purpose, call)

    def _created_once(self, purpose: str, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """GitHub may have stored what it failed to confirm, so look before each further try."""
        pauses = list(PAUSES)
        while True:
            try:
                return self._once(purpose, create)
            except ApiError as error:
                again = error.wait is not None and bool(pauses)
                if again:
                    time.sleep(max(pauses.pop(0), error.wait or 0))
                if (error.wait is not None or error.status == 422) and (found := find()):
                    return found
                if not again:
                    raise

    def _once(self, purpose: str, call: Callable[[], T]) -> T:
        try:
            return call()
        except GithubException as error:
            raise self._explain(purpose, error) from error
        except (requests.RequestException, ValueError) as error:  # A proxy may answer with a page instead of JSON.
            message = f"Cannot {purpose}: {self.address.api} gave no usable answer ({type(error).__name__})."
            raise ApiError(
                hide_secrets(message), hint=f"Check the network. {_SAFE_TO_RERUN}", status=None, wait=0
            ) from error

    def _explain(self, purpose: str, error: GithubException) -> ApiError:
        headers = {name.lower(): value for name, value in (error.headers or {}).items()}
        data = error.data if isinstance(error.data, dict) else {}
        details = [each.get("message") if isinstance(each, dict) else each for each in data.get("errors") or ()]
        reason = "; ".join(str(each) for each in (data.get("message"), *details) if each)[:500]
        message = hide_secrets(
            f"Cannot {purpose}: GitHub answered {error.status}. {reason}", filter(None, [self._token])
        )
        hint, wait = _SAFE_TO_RERUN, None
        limited = error.status == 429 or "rate limit" in reason.lower() or headers.get("x-ratelimit-remaining") == "0"
        if error.status >= 500:
            wait = 0.0
        elif limited:
            seconds = _seconds_to_wait(headers)
            wait = seconds if seconds <= _LONGEST_WAIT else None
            reset = datetime.fromtimestamp(time.time() + seconds, UTC)
            hint = f"The rate limit resets at {reset:%H:%M} UTC. {_SAFE_TO_RERUN}"
        elif error.status == 401:
            hint = "The token is wrong or has expired. Renew GITHUB_TOKEN, or run `gh auth login`."
        elif error.status == 403:
            needed = headers.get("x-accepted-github-permissions", "pull_requests=write")
            hint = f"The token needs this permission: {needed}. The evidence is kept; `backport report` prints it."
        elif error.status == 404:
            hint = f"{self.address.slug} or the PR was not found, or the token cannot see it."
        return ApiError(message, hint=hint, status=error.status, wait=wait)


def _seconds_to_wait(headers: dict[str, str]) -> float:
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0)
    return 60


def _pull(pull: PullRequest) -> Pull:
    return Pull(
        pull.number, pull.title, pull.body or "", pull.html_url, pull.state == "open", pull.base.ref, pull.head.sha
    )
