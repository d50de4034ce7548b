"""Builds Markdown in which other people's text cannot become a mention, a link, a tag, a table cell or a fence."""

import re
from collections.abc import Iterable, Sequence

from backport_evidence.text import clip, printable

# What GitHub or Gitea turns into a notification, a reference, a link or an emoji even when it is escaped.
_LIVE_WORD = re.compile(r"@|[#!]\d|\[\[|GH-\d|://|www\.|:[\w+-]+:|\$", re.I)
_PLAIN_LINK = re.compile(r"https?://(?!.*/(?:issues|pulls?|discussions)/\d)[\w./?=&%~+:#-]*[\w/]", re.ASCII)
_PUNCTUATION = re.compile(r"([\\`*_\[\]<>&|~#!])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))(.)")


def code(text: str, limit: int = 300) -> str:
    """Returns the text as a code span on one line."""
    line = clip(" ".join(printable(text).split()), limit)
    if not line:
        return ""
    ticks = "`" * (_longest_backtick_run(line) + 1)
    padding = " " if "`" in line or line.endswith("\\") else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def prose(text: str, limit: int = 2000) -> str:
    """Returns the text escaped and on one line. A plain link stays a link."""
    line = " ".join(_escape_word(word) for word in clip(printable(text), limit).split())
    return _BLOCK_START.sub(r"\1\\\2", line)


def fence(text: str, language: str = "text") -> str:
    body = printable(text).strip("\n")
    ticks = "`" * max(3, _longest_backtick_run(body) + 1)
    return f"{ticks}{language}\n{body}\n{ticks}"


def folded(summary: str, body: str) -> str:
    """Returns a collapsed block. `summary` is HTML, where code spans do not work, so it must be our own words."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Returns a table of cells that are Markdown already. They are not padded, because a comment's size is limited."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join("| " + " | ".join(_escape_pipes(cell) for cell in line) + " |" for line in lines)


def _escape_pipes(markdown: str) -> str:
    # A pipe ends the cell even in a code span, and parsers disagree about one that follows a backslash.
    return re.sub(r"(\\*)\|", lambda match: match[1] + (" \\|" if match[1] else "\\|"), markdown)


def _escape_word(word: str) -> str:
    if _PLAIN_LINK.fullmatch(word):
        return f"<{word}>"
    if _LIVE_WORD.search(word) or "|" in word:
        return code(word)
    return _PUNCTUATION.sub(r"\\\1", word)


def _longest_backtick_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
