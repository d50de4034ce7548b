"""Sends every request to GitHub's API, and reads and writes PRs and comments."""

import time
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

import requests
from github import Auth, Github, GithubException
from github.PullRequest import PullRequest

from backport.forge.github.address import find_token
from backport.forge.github.replies import SAFE_TO_RERUN, GraphQLReply, explain, failure_status, reason_of
from backport.forge.interface import Forge
from backport.forge.model import ApiError, Comment, NoDraftsError, Pull, RepoAddress
from backport_evidence.errors import GitHubError, RefusedError
from backport_evidence.storage.redaction import hide_secrets

# GitHub supports this version until March 2028. Its successor does not say which commit merged a PR.
API_VERSION = "2022-11-28"
PAUSES = (0.5, 2.0)  # before each further try
PACING: dict[str, Any] = {"seconds_between_requests": 0.25, "seconds_between_writes": 1.0}
_PR_WRITE = "pull_requests=write"
T = TypeVar("T")


class Client(Forge):
    name = "GitHub"

    def __init__(self, address: RepoAddress) -> None:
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
            **PACING,
        )
        self._repository = self._github.get_repo(address.slug)

    def require_token(self) -> None:
        if self._token is None:
            host = self.address.host
            also = "" if self.address.trusted else f" together with GH_HOST={host}"
            hint = f"Set GITHUB_TOKEN{also}, or run `gh auth login`."
            raise RefusedError(f"There is no token for {host}.", hint=hint)

    def pull(self, number: int) -> Pull | None:
        def read() -> Pull:
            pull = self._repository.get_pull(number)
            if pull.merged and not pull.merge_commit_sha:
                raise GitHubError(f"GitHub does not say which commit merged #{number}.", hint="Give its commits by id.")
            return _to_pull(pull)._replace(commits=pull.commits)

        try:
            return self._retry(f"read #{number}", read)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pulls_of(self, commit: str) -> list[int]:
        pulls = self._repository.get_commit(commit).get_pulls
        return self._retry(f"look up commit {commit[:8]}", lambda: [pull.number for pull in pulls()])

    def pulls_from(self, slug: str, branch: str) -> list[Pull]:
        def find() -> list[Pull]:
            listed = self._repository.get_pulls(state="all", head=_head_label(slug, branch))
            # If GitHub ignored the filter, we would overwrite another PR's body.
            return [_to_pull(pull) for pull in listed if pull.head.ref == branch]

        return sorted(self._retry("list pull requests", find), key=lambda pull: -pull.number)

    def create_pull(
        self, slug: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> tuple[Pull, bool]:
        head = _head_label(slug, branch)

        def create() -> tuple[Pull, bool]:
            pull = self._repository.create_pull(base=base, head=head, title=title, body=body, draft=draft)
            return _to_pull(pull), True

        def find() -> tuple[Pull, bool] | None:
            return next(
                ((pull, False) for pull in self.pulls_from(slug, branch) if pull.open and pull.base == base), None
            )

        try:
            return self._create_once("open the pull request", create, find)
        except ApiError as error:
            if draft and error.status == 422 and "draft" in error.reason.lower():
                raise NoDraftsError(str(error)) from error
            raise

    def _update_pull(self, pull: Pull, changes: dict[str, str]) -> None:
        self.send(f"update #{pull.number}", "PATCH", f"pulls/{pull.number}", changes)

    def can_write(self, login: str) -> bool:
        def read() -> str:
            return self._repository.get_collaborator_permission(login)

        try:
            return self._retry(f"look up the rights of {login}", read, "metadata=read") in ("admin", "write")
        except ApiError as error:
            if error.status == 404:
                return False
            raise

    def send(self, purpose: str, verb: str, path: str, data: Mapping[str, object], permission: str = _PR_WRITE) -> Any:
        """Sends a REST write to this repository. It may be sent again, so it must do no harm when made twice."""
        request = self._github.requester.requestJsonAndCheck
        url = f"/repos/{self.address.slug}/{path}"
        return self._retry(purpose, lambda: request(verb, url, input=data)[1], permission)

    def query(self, purpose: str, text: str, variables: Mapping[str, object]) -> GraphQLReply:
        """Sends a GraphQL query. `text` asks for `repository`, and is given $owner and $name."""
        owner, _, name = self.address.slug.partition("/")
        reply = self._graphql(purpose, text, {"owner": owner, "name": name, **variables}, "contents=read", whole=False)
        refused = {str(error.get("path")): str(error.get("message")) for error in reply.get("errors") or ()}
        return GraphQLReply(reply["data"]["repository"], refused)

    def mutate(self, purpose: str, name: str, pull: Pull, **fields: str) -> None:
        shape = f"{name[0].upper()}{name[1:]}Input"
        text = f"mutation {name}($input: {shape}!) {{ {name}(input: $input) {{ clientMutationId }} }}"
        variables = {"input": {"pullRequestId": pull.node, **fields}}
        self._graphql(purpose, text, variables, f"contents=write, {_PR_WRITE}", whole=True)

    def comments(self, number: int) -> list[Comment]:
        def read() -> list[Comment]:
            return [
                Comment(comment.id, comment.user.login if comment.user else None, comment.body or "", comment.html_url)
                for comment in self._repository.get_issue(number).get_comments()
            ]

        return self._retry(f"list the comments of #{number}", read)

    def create_comment(self, number: int, body: str, find: Callable[[], Comment | None]) -> Comment:
        def create() -> Comment:
            comment = self._repository.get_issue(number).create_comment(body)
            return Comment(comment.id, None, body, comment.html_url)

        return self._create_once(f"comment on #{number}", create, find)

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._retry("update the comment", lambda: self._repository.get_issue(number).get_comment(comment).edit(body))

    def delete_comment(self, number: int, comment: int) -> None:
        try:
            self._retry("delete a comment", lambda: self._repository.get_issue(number).get_comment(comment).delete())
        except ApiError as error:
            if error.status != 404:
                raise

    @cached_property
    def login(self) -> str:
        try:
            return self._retry("identify the token", lambda: self._github.get_user().login)
        except ApiError as error:
            if error.status != 403 or "integration" not in error.reason:
                raise
        # A workflow's or an App's token may not ask that way. REST names such an author NAME[bot].
        query = self._github.requester.graphql_query
        _, reply = self._retry("identify the token", lambda: query("query { viewer { login } }", {}))
        return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"

    def _graphql(self, purpose: str, text: str, variables: Mapping[str, object], permission: str, whole: bool) -> Any:
        requester = self._github.requester

        def ask() -> Any:
            # PyGithub's own call throws a partial answer away.
            question = {"query": text, "variables": variables}
            headers, reply = requester.requestJsonAndCheck("POST", requester.graphql_url, input=question)
            if status := failure_status(reply, whole=whole):
                raise GithubException(status, reply, headers)
            return reply

        return self._retry(purpose, ask, permission)

    def _retry(self, purpose: str, call: Callable[[], T], permission: str = _PR_WRITE) -> T:
        """Repeats `call` while another try may work. It must do no harm when it is made twice."""
        for pause in PAUSES:
            try:
                return self._once(purpose, call, permission)
            except ApiError as error:
                if error.wait is None:
                    raise
                time.sleep(max(pause, error.wait))
        return self._once(purpose, call, permission)

    def _create_once(self, purpose: str, create: Callable[[], T], find: Callable[[], T | None]) -> T:
        """Repeats `create` unless `find` shows that it worked: GitHub may have stored what it failed to confirm."""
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

    def _once(self, purpose: str, call: Callable[[], T], permission: str = _PR_WRITE) -> T:
        try:
            return call()
        except GithubException as error:
            reason = hide_secrets(reason_of(error.data), filter(None, [self._token]))
            failure = explain(purpose, error.status, reason, error.headers or {}, self.address.slug, permission)
            failure.reason = reason
            raise failure from error
        except (requests.RequestException, ValueError) as error:  # A proxy may answer with a page instead of JSON.
            api = hide_secrets(self.address.api)
            message = f"Cannot {purpose}: {api} gave no usable answer ({type(error).__name__})."
            raise ApiError(message, hint=f"Check the network. {SAFE_TO_RERUN}", status=None, wait=0) from error


def _head_label(slug: str, branch: str) -> str:
    return f"{slug.partition('/')[0]}:{branch}"


def _to_pull(pull: PullRequest) -> Pull:
    """Converts a PR. It reads only fields that a list of PRs has too, because any other would cost a request."""
    return Pull(
        pull.number,
        pull.title,
        pull.body or "",
        pull.html_url,
        pull.state == "open",
        pull.base.ref,
        pull.head.sha,
        pull.merge_commit_sha if pull.merged_at else None,
        node=pull.node_id,
        author=pull.user.login if pull.user else "",
        head_branch=pull.head.ref,
        head_slug=pull.head.repo.full_name if pull.head.repo else None,
        labels=tuple(label.name for label in pull.labels),
    )
