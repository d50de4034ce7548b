"""Reads GitHub's GraphQL replies, which may hold data and errors at once."""

from typing import Any, NamedTuple

from backport.forge.rest.errors import forbidden

_STATUSES = {"RATE_LIMITED": 429, "RATE_LIMIT": 429, "FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404}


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
