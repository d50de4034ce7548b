"""Tells whether two generated texts part at a token where the model had no preference."""

from typing import Any

# Logits in bfloat16 are 0.125 apart at their usual size, so a lead of one step may be rounding.
_TIE = 0.15


def tie_between(base: Any, head: Any) -> str | None:
    """Compares two choices by their `logprobs`. Returns the tie in words, "" for equal tokens, and otherwise None."""
    ours, theirs = _tokens(base), _tokens(head)
    for position, ((old, old_top), (new, new_top)) in enumerate(zip(ours, theirs, strict=False)):
        if old != new:
            is_tie = all({old, new} <= top.keys() and abs(top[old] - top[new]) <= _TIE for top in (old_top, new_top))
            shared = "".join(token for token, _ in ours[:position])
            if is_tie and (_text(head).startswith(shared) or not _text(base).startswith(shared)):
                return f"parts from base at token {position + 1}, where {old!r} and {new!r} are tied"
            return None
    return "" if ours and len(ours) == len(theirs) else None


def alternatives(top_logprobs: Any) -> dict[str, float]:
    """Returns the log-probabilities at one position by token, from the chat form or the completions form."""
    if isinstance(top_logprobs, list):
        entries = (entry for entry in top_logprobs if isinstance(entry, dict))
        top_logprobs = {str(entry.get("token")): entry.get("logprob") for entry in entries}
    pairs = top_logprobs.items() if isinstance(top_logprobs, dict) else ()
    return {token: value for token, value in pairs if isinstance(value, int | float)}


def _tokens(choice: Any) -> list[tuple[str, dict[str, float]]]:
    try:
        logprobs = choice["logprobs"]
        if "tokens" in logprobs:
            pairs = list(zip(logprobs["tokens"], logprobs["top_logprobs"], strict=True))
        else:
            pairs = [(entry["token"], entry["top_logprobs"]) for entry in logprobs["content"]]
    except (KeyError, TypeError, ValueError):
        return []
    return [(str(token), alternatives(top)) for token, top in pairs]


def _text(choice: dict[str, Any]) -> str:
    message = choice.get("message") or choice.get("delta")
    return str((message.get("content") if isinstance(message, dict) else choice.get("text")) or "")
