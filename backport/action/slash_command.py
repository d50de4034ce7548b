"""Reads comments such as `/backport release/1.2`, and answers them."""

import re

from backport.forge.interface import Forge
from backport.publishing.evidence_comment import own_comments, upsert_comment

_COMMAND = re.compile(r"/backport(?:[ \t]+to)?(?!\S)([^\r\n]*)", re.IGNORECASE)


def parse_command(body: str) -> list[str] | None:
    """Returns the releases that a comment names, or None if it is no command. Only its first line counts."""
    match = _COMMAND.match(body.lstrip())
    return [word.rstrip(".") for word in re.findall(r"[^\s,`]+", match[1])] if match else None


def standing_requests(forge: Forge, number: int) -> list[str]:
    """Returns the releases that people with write access have asked for in a PR's comments."""
    asked = [(comment.author, names) for comment in forge.comments(number) if (names := parse_command(comment.body))]
    writers = {author for author in {author for author, _ in asked} if author and forge.can_write(author)}
    return [name for author, names in asked if author in writers for name in names]


def reply(forge: Forge, number: int, comment: int, text: str) -> None:
    """Answers a command. A second run for the same comment updates the answer."""
    marker = f"<!-- backport:reply {comment} -->"
    upsert_comment(forge, number, marker, f"{marker}\n{text}", own_comments(forge, number, marker), look_again=False)
