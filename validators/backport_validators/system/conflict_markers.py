"""Finds conflict markers."""

import re
from collections.abc import Collection, Iterator

from backport_validators.system.git import Git, is_binary, nul_joined, to_text

_DEFAULT_SIZE = 7
# In these, a row of equals signs underlines a heading.
_PROSE_SUFFIXES = (".md", ".rst", ".txt", ".adoc", ".markdown")


def marker_sizes(git: Git, paths: Collection[str]) -> dict[str, int]:
    fields = git.fields("check-attr", "-z", "--stdin", "conflict-marker-size", stdin=nul_joined(paths))
    sizes = zip(fields[::3], fields[2::3], strict=True)
    return {path: int(size) if size.isdecimal() else _DEFAULT_SIZE for path, size in sizes}


def find_markers(path: str, content: bytes, size: int, *, conflicted: bool = False) -> Iterator[tuple[int, str]]:
    """Yields line numbers and lines. A divider alone counts only in code that is known to have conflicted."""
    pattern = rb"(?:<{%d}|>{%d}|\|{%d})(?: [^\r\n]*)?" % (size, size, size)
    if conflicted and not path.endswith(_PROSE_SUFFIXES):
        pattern += rb"|={%d}" % size
    if not is_binary(content):
        for match in re.finditer(rb"^(%s)\r?$" % pattern, content, re.MULTILINE):
            yield content.count(b"\n", 0, match.start()) + 1, to_text(match[1])
