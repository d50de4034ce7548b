"""Sends requests to Gitea's API."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any

import requests

from backport.forge.gitea.address import find_token
from backport.forge.model import ApiError, RepoAddress
from backport.forge.rest.client import Reply, Request, with_query
from backport.forge.rest.errors import SAFE_TO_RERUN, explain
from backport.forge.rest.forge import RestForge
from backport_evidence.errors import RefusedError

SCOPES = "write:repository, write:issue and read:user"
_PAGE_SIZE = 50  # the most that a server gives, unless it is set otherwise
_TIMEOUT = 60  # Gitea tries the merge before it answers a request for a new PR.


class Client(RestForge):
    name = "Gitea"

    def __init__(self, address: RepoAddress) -> None:
        super().__init__(address, find_token(address))
        self._session = requests.Session()
        # Set as `auth`, since requests would put a login from ~/.netrc in the place of a plain header.
        self._session.auth = self._authorize

    def require_token(self) -> None:
        if self._token is None:
            site = self.address.api.removesuffix("/api/v1")
            hint = f"Set GITEA_TOKEN to one with the scopes {SCOPES}. Make it at {site}/user/settings/applications"
            if not self.address.trusted:
                hint = f"GITEA_URL names another server. Set it to {site}, and GITEA_TOKEN to a token of that one."
            raise RefusedError(f"There is no token for {self.address.host}.", hint=hint)

    @cached_property
    def login(self) -> str:
        return str(self.send("identify the token", "GET", "/user")["login"])

    def pages(self, purpose: str, path: str, **query: object) -> Iterator[Any]:
        seen = 0
        for page in count(1):
            reply = self._retry(Request(purpose, "GET", with_query(path, query | {"page": page, "limit": _PAGE_SIZE})))
            items = reply.document or []
            yield from items
            seen += len(items)
            if not items or seen >= int(reply.headers.get("x-total-count", 0)):
                return

    def uncounted_pages(self, purpose: str, path: str, key: str | None = None) -> Iterator[Any]:
        """Yields the items of a list whose total counts one page alone. `key` is where the document holds them."""
        for page in count(1):
            document = self.send(purpose, "GET", with_query(path, {"page": page, "limit": _PAGE_SIZE}))
            items = document[key] if key else document
            if not items:
                return
            yield from items

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token:
            request.headers["Authorization"] = f"token {self._token}"
        return request

    def _exchange(self, verb: str, url: str, data: Mapping[str, object] | None) -> Reply:
        # After a 301, requests would turn a write into a GET, which succeeds and changes nothing.
        reply = self._session.request(verb, url, json=data, timeout=_TIMEOUT, allow_redirects=False)
        headers = {name.lower(): value for name, value in reply.headers.items()}
        return Reply(reply.status_code, headers, reply.content.decode(errors="replace"))

    def _explain(self, request: Request, reply: Reply, message: str) -> ApiError:
        if reply.status == 405 and "try again later" in message:  # It is still testing whether the PR can merge.
            return ApiError(message, hint=SAFE_TO_RERUN, status=405, wait=3)
        scope = re.search(r"required(?:=| scope\(s\): )\[([\w: ]+)\]", message)
        permission = f"the scope {scope[1]}" if scope else f"write access to {self.address.slug}"
        if reply.status == 403 and self._token is None:
            return ApiError(message, hint="Set GITEA_TOKEN.", status=403)
        return explain(message, reply.status, reply.headers, self.address.slug, permission, "Renew GITEA_TOKEN.")
