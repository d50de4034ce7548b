"""Sends REST and GraphQL requests to GitHub, through PyGithub."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import Any

from github import Auth, Github
from requests.utils import parse_header_links

from backport.forge.github.address import find_token
from backport.forge.github.replies import GraphQLReply, failure_status, nodes
from backport.forge.model import ApiError, Pull, RepoAddress
from backport.forge.rest.client import PR_WRITE, Reply, Request, with_query
from backport.forge.rest.errors import explain
from backport.forge.rest.forge import RestForge
from backport_evidence.errors import RefusedError

# GitHub supports this version until March 2028. Its successor does not say which commit merged a PR.
API_VERSION = "2022-11-28"
PACING: dict[str, Any] = {"seconds_between_requests": 0.25, "seconds_between_writes": 1.0}
_MAY_NOT_OPEN = (
    "Switch on 'Allow GitHub Actions to create and approve pull requests' under Settings, Actions, General. "
    "Or use a personal or App token. Then run this again."
)


class Client(RestForge):
    name = "GitHub"

    def __init__(self, address: RepoAddress) -> None:
        super().__init__(address, find_token(address))
        self._requester = Github(
            auth=Auth.Token(self._token) if self._token else None,
            base_url=address.api,
            api_version=API_VERSION,
            # PyGithub's own retries resend a POST, and sleep for as long as GitHub asks.
            retry=None,
            **PACING,
        ).requester

    def require_token(self) -> None:
        if self._token is None:
            host = self.address.host
            hint = "Set GITHUB_TOKEN, or run `gh auth login`."
            if not self.address.trusted:
                hint = (
                    f"If that is GitHub Enterprise, set GITHUB_TOKEN together with GH_HOST={host}, or run "
                    "`gh auth login`. If it is Gitea or Forgejo, set GITEA_URL and GITEA_TOKEN. No other forge works."
                )
            raise RefusedError(f"There is no token for {host}.", hint=hint)

    @cached_property
    def login(self) -> str:
        try:
            return str(self.send("identify the token", "GET", "/user")["login"])
        except ApiError as error:
            if error.status != 403 or "integration" not in error.reason:
                raise
        # A workflow's or an App's token may not ask that way. REST names such an author NAME[bot].
        reply = self._graphql("identify the token", "query { viewer { login } }", {}, PR_WRITE, whole=True)
        return f"{reply['data']['viewer']['login'].removesuffix('[bot]')}[bot]"

    def pages(self, purpose: str, path: str, **query: object) -> Iterator[Any]:
        page: str | None = with_query(path, query | {"per_page": 100})
        while page:
            reply = self._retry(Request(purpose, "GET", page))
            yield from reply.document
            links = parse_header_links(reply.headers.get("link", ""))
            page = next((link["url"] for link in links if link.get("rel") == "next"), None)

    def query(self, purpose: str, text: str, variables: Mapping[str, object]) -> GraphQLReply:
        """Sends a GraphQL query. `text` asks for `repository`, and is given $owner and $name."""
        owner, _, name = self.address.slug.partition("/")
        reply = self._graphql(purpose, text, {"owner": owner, "name": name, **variables}, "contents=read", whole=False)
        refused = {str(error.get("path")): str(error.get("message")) for error in reply.get("errors") or ()}
        return GraphQLReply(reply["data"]["repository"], refused)

    def all_nodes(self, purpose: str, text: str, variables: dict[str, object], *path: str) -> Iterator[dict[str, Any]]:
        """Yields the nodes of the list at `path` in a query's reply. `text` takes the page's cursor as $after."""
        after = None
        while True:
            page = self.query(purpose, text, variables | {"after": after}).require_whole("issues=read, contents=read")
            for key in path:
                page = page[key]
            yield from nodes(page)
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def mutate(self, purpose: str, name: str, pull: Pull, **fields: str) -> None:
        shape = f"{name[0].upper()}{name[1:]}Input"
        text = f"mutation {name}($input: {shape}!) {{ {name}(input: $input) {{ clientMutationId }} }}"
        variables = {"input": {"pullRequestId": pull.node, **fields}}
        self._graphql(purpose, text, variables, f"contents=write, {PR_WRITE}", whole=True)

    def _graphql(self, purpose: str, text: str, variables: Mapping[str, object], permission: str, whole: bool) -> Any:
        # PyGithub's own call throws a partial answer away.
        request = Request(purpose, "POST", self._requester.graphql_url, {"query": text, "variables": variables})
        return self._retry(request._replace(permission=permission), partial(failure_status, whole=whole)).document

    def _exchange(self, verb: str, url: str, data: Mapping[str, object] | None) -> Reply:
        # PyGithub's checked calls take the 307 of a renamed repository for a success.
        try:
            return Reply(*self._requester.requestJson(verb, url, input=data))
        except RuntimeError:  # It refuses to follow a 301 to another server.
            return Reply(301, {}, "")

    def _explain(self, request: Request, reply: Reply, message: str) -> ApiError:
        if reply.status == 403 and "not permitted to create" in message:
            return ApiError(message, hint=_MAY_NOT_OPEN, status=403)
        permission = reply.headers.get("x-accepted-github-permissions", request.permission)
        renew = "Renew GITHUB_TOKEN, or run `gh auth login`."
        return explain(message, reply.status, reply.headers, self.address.slug, permission, renew)
