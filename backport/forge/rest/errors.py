"""Turns a forge's refusals into errors that say what to do."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

from backport.forge.model import ApiError

SAFE_TO_RERUN = "Nothing is lost; run the same command again."
_LONGEST_WAIT = 10


def forbidden(message: str, permission: str) -> ApiError:
    hint = f"The token needs this permission: {permission}. The evidence is kept; `backport report` prints it."
    return ApiError(message, hint=hint, status=403, permission=permission)


def reason_of(document: object) -> str:
    """Returns the forge's own words from the body of a failed reply."""
    fields = document if isinstance(document, dict) else {}
    details = [error.get("message") if isinstance(error, dict) else error for error in fields.get("errors") or ()]
    return "; ".join(dict.fromkeys(str(text) for text in (fields.get("message"), *details) if text))[:500]


def explain(message: str, status: int, headers: Mapping[str, str], slug: str, permission: str, renew: str) -> ApiError:
    """Returns the error for a failed reply. `renew` says how to get a new token."""
    if status >= 500:
        return ApiError(message, hint=SAFE_TO_RERUN, status=status, wait=0.0)
    if status == 429 or "rate limit" in message.lower() or headers.get("x-ratelimit-remaining") == "0":
        seconds = _seconds_to_wait(headers)
        reset = datetime.fromtimestamp(time.time() + seconds, UTC)
        hint = f"The rate limit resets at {reset:%H:%M} UTC. {SAFE_TO_RERUN}"
        return ApiError(message, hint=hint, status=429, wait=seconds if seconds <= _LONGEST_WAIT else None)
    if status == 403:
        return forbidden(message, permission)
    if status < 400:
        return ApiError(message, hint="If the repository has moved, give the remote its new URL.", status=status)
    hints = {
        401: f"The token is wrong or has expired. {renew}",
        404: f"{slug} or the PR was not found, or the token cannot see it.",
    }
    return ApiError(message, hint=hints.get(status, SAFE_TO_RERUN), status=status)


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0)
    return 60
