"""Reads GraphQL's replies, which come with status 200 whatever went wrong."""

from typing import Any, NamedTuple

from backport.forge.github.errors import forbidden

_STATUSES = {"RATE_LIMITED": 429, "RATE_LIMIT": 429, "FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404}


class GraphQLReply(NamedTuple):
    """A query may be answered in part: what the token cannot see is null, and `refused` says why, by path."""

    data: dict[str, Any]
    refused: dict[str, str]

    def whole(self, permission: str) -> dict[str, Any]:
        for reason in self.refused.values():
            raise forbidden(f"GitHub left a part of its answer out: {reason}", permission)
        return self.data


def failure_status(document: object, *, whole: bool) -> int | None:
    """The status that REST would have failed with. Unless `whole`, a part that the token cannot see is no failure."""
    if not isinstance(document, dict) or not (document.get("data") or document.get("errors")):
        raise ValueError("not a GraphQL reply")
    # An error that is neither typed nor about the query is an outage.
    statuses = [
        _STATUSES.get(each.get("type", ""), 422 if "type" in each or "extensions" in each else 502)
        for each in document.get("errors") or ()
    ]
    may_lack = not whole and (document.get("data") or {}).get("repository")
    return next((status for status in statuses if not (may_lack and status in (403, 404))), None)
