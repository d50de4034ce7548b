"""Turns GitHub's refusals into errors that say what to do."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime

from backport.forge.errors import ApiError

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
