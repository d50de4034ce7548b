"""Sends requests to a forge: follows a repository's rename, tries again where that is safe, and explains failures."""

import json
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import requests

from backport.forge.interface import Forge
from backport.forge.model import ApiError, RepoAddress
from backport.forge.rest.errors import SAFE_TO_RERUN, reason_of
from backport_evidence.errors import RefusedError
from backport_evidence.storage.redaction import hide_secrets

PAUSES = (0.5, 2.0)  # before each further try
PR_WRITE = "pull_requests=write"
_MOST_REDIRECTS = 3
T = TypeVar("T")


class Request(NamedTuple):
    purpose: str  # completes "Cannot ..."
    verb: str
    path: str  # within the repository, or within the API if it starts with a slash, or a whole URL
    data: Mapping[str, object] | None = None
    permission: str = PR_WRITE  # named after a 403, unless the forge knows better


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # by their names in lower case
    text: str

    @property
    def document(self) -> Any:
        return json.loads(self.text) if self.text else None


class RestClient(Forge):
    def __init__(self, address: RepoAddress, token: str | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise RefusedError(f"The {self.name} token holds characters that no token has.", hint="Set it again.")
        self.address, self._token = address, token

    @abstractmethod
    def _exchange(self, verb: str, url: str, data: Mapping[str, object] | None) -> Reply:
        """Sends one request, and returns the reply whatever its status."""

    @abstractmethod
    def _explain(self, request: Request, reply: Reply, message: str) -> ApiError: ...

    @abstractmethod
    def pages(self, purpose: str, path: str, **query: object) -> Iterator[Any]:
        """Yields the items of a list. Each page is requested when its first item is needed."""

    def get(self, purpose: str, path: str, **query: object) -> Any:
        """Returns a document, or None if it does not exist or cannot be seen."""
        try:
            return self._retry(Request(purpose, "GET", with_query(path, query))).document
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def send(
        self, purpose: str, verb: str, path: str, data: Mapping[str, object] | None = None, permission: str = PR_WRITE
    ) -> Any:
        """Sends a request, and returns the reply's document. It may be sent again, so twice must do no harm."""
        return self._retry(Request(purpose, verb, path, data, permission)).document

    def create_once(self, request: Request, convert: Callable[[Any], T], find: Callable[[], T | None]) -> T:
        """Repeats `request` unless `find` shows that it worked: a forge may have stored what it failed to confirm."""
        pauses = list(PAUSES)
        while True:
            try:
                return convert(self._once(request).document)
            except ApiError as error:
                again = error.wait is not None and bool(pauses)
                if again:
                    time.sleep(max(pauses.pop(0), error.wait or 0))
                if (error.wait is not None or error.status in (409, 422)) and (found := find()):
                    return found
                if not again:
                    raise

    def _retry(self, request: Request, status_of: Callable[[Any], int | None] = lambda document: None) -> Reply:
        for pause in PAUSES:
            try:
                return self._once(request, status_of)
            except ApiError as error:
                if error.wait is None:
                    raise
                time.sleep(max(pause, error.wait))
        return self._once(request, status_of)

    def _once(self, request: Request, status_of: Callable[[Any], int | None] = lambda document: None) -> Reply:
        """Only a reply with a 2xx status counts as done. `status_of` finds a failure that such a reply hides."""
        try:
            reply = self._follow(request)
            if reply.status < 300:
                reply = reply._replace(status=status_of(reply.document) or reply.status)
        except (requests.RequestException, ValueError) as error:  # A proxy may answer with a page instead of JSON.
            api = hide_secrets(self.address.api)
            message = f"Cannot {request.purpose}: {api} gave no usable answer ({type(error).__name__})."
            raise ApiError(message, hint=f"Check the network. {SAFE_TO_RERUN}", status=None, wait=0) from error
        if reply.status < 300:
            return reply
        try:
            reason = hide_secrets(reason_of(reply.document), filter(None, [self._token]))
        except ValueError:
            reason = ""
        message = f"Cannot {request.purpose}: {self.name} answered {reply.status}. {reason}".rstrip()
        failure = self._explain(request, reply, message)
        failure.reason = reason
        raise failure

    def _follow(self, request: Request) -> Reply:
        """A renamed repository redirects every request. It is sent again unchanged, but never to another server."""
        api, path = self.address.api, request.path
        url = api + path if path.startswith("/") else urljoin(f"{api}/repos/{self.address.slug}/", path)
        reply = self._exchange(request.verb, url, request.data)
        for _ in range(_MOST_REDIRECTS):
            url = urljoin(url, reply.headers.get("location", ""))
            if reply.status not in (301, 307, 308) or urlsplit(url)[:2] != urlsplit(api)[:2]:
                break
            reply = self._exchange(request.verb, url, request.data)
        return reply


def with_query(path: str, query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path
