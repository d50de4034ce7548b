"""On Gitea a PR is a draft while its title starts with one of two prefixes."""

import re

_PREFIX = re.compile(r"(?:WIP:|\[WIP\])\s*", re.IGNORECASE)


def draft_prefix(title: str) -> str:
    match = _PREFIX.match(title)
    return match[0] if match else ""


def plain_title(title: str) -> str:
    return title.removeprefix(draft_prefix(title))


def as_draft(title: str) -> str:
    return f"WIP: {plain_title(title)}"
