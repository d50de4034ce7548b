"""Reads GitHub's replies, and turns its refusals into errors that say what to do."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from backport.forge.model import ApiError

_STATUSES = {"RATE_LIMITED": 429, "RATE_LIMIT": 429, "FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404}
SAFE_TO_RERUN = "Nothing is lost; run the same command again."
_LONGEST_WAIT = 10


def forbidden(message: str, permission: str) -> ApiError:
    hint = f"The token needs this permission: {permission}. The evidence is kept; `backport report` prints it."
    return ApiError(message, hint=hint, status=403, permission=permission)


def reason_of(data: object) -> str:
    """Returns GitHub's own words from the body of a failed reply."""
    document = data if isinstance(data, dict) else {}
    details = [error.get("message") if isinstance(error, dict) else error for error in document.get("errors") or ()]
    return "; ".join(dict.fromkeys(str(text) for text in (document.get("message"), *details) if text))[:500]


def explain(purpose: str, status: int, reason: str, headers: Mapping[str, str], slug: str, permission: str) -> ApiError:
    """Returns the error for a failed reply. `permission` is named when GitHub does not say which one is missing."""
    message = f"Cannot {purpose}: GitHub answered {status}. {reason}"
    headers = {name.lower(): value for name, value in headers.items()}
    if status >= 500:
        return ApiError(message, hint=SAFE_TO_RERUN, status=status, wait=0.0)
    if status == 429 or "rate limit" in reason.lower() or headers.get("x-ratelimit-remaining") == "0":
        seconds = _seconds_to_wait(headers)
        reset = datetime.fromtimestamp(time.time() + seconds, UTC)
        hint = f"The rate limit resets at {reset:%H:%M} UTC. {SAFE_TO_RERUN}"
        return ApiError(message, hint=hint, status=429, wait=seconds if seconds <= _LONGEST_WAIT else None)
    if status == 403:
        return forbidden(message, headers.get("x-accepted-github-permissions", permission))
    hints = {
        401: "The token is wrong or has expired. Renew GITHUB_TOKEN, or run `gh auth login`.",
        404: f"{slug} or the PR was not found, or the token cannot see it.",
    }
    return ApiError(message, hint=hints.get(status, SAFE_TO_RERUN), status=status)


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0)
    return 60


class GraphQLReply(NamedTuple):
    """A reply, which may be partial: what the token cannot see is null, and `refused` says why, by path."""

    data: dict[str, Any]
    refused: dict[str, str]

    def require_whole(self, permission: str) -> dict[str, Any]:
        for reason in self.refused.values():
            raise forbidden(f"GitHub left a part of its answer out: {reason}", permission)
        return self.data


def failure_status(document: object, *, whole: bool) -> int | None:
    """Returns the status that REST would fail with. A part that the token cannot see fails only with `whole`."""
    # GraphQL answers with status 200 whatever went wrong.
    if not isinstance(document, dict) or not (document.get("data") or document.get("errors")):
        raise ValueError("not a GraphQL reply")
    statuses = map(_status_of, document.get("errors") or ())
    may_lack = not whole and (document.get("data") or {}).get("repository")
    return next((status for status in statuses if not (may_lack and status in (403, 404))), None)


def _status_of(error: dict[str, Any]) -> int:
    # An error that is neither typed nor about the query is an outage.
    return _STATUSES.get(error.get("type", ""), 422 if "type" in error or "extensions" in error else 502)


def nodes(connection: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Returns the nodes of a GraphQL list, without those that the token cannot see."""
    return [node for node in (connection or {}).get("nodes") or () if node]
