"""Stores data in HTML comments, so that it travels unseen in a PR's body or a comment."""

import base64
import re
import zlib
from itertools import takewhile
from typing import TypeVar

from msgspec import Struct

from backport_evidence.storage import codec

_MOST_UNPACKED_BYTES = 4 * 2**20
T = TypeVar("T")
SOURCE_MARKER = "<!-- backport:source -->"  # starts our comment on a source PR


def hide(name: str, value: Struct) -> str:
    """Returns an HTML comment that holds `value` in base64, which can neither end the comment nor mention anyone."""
    packed = base64.b64encode(zlib.compress(codec.encode_versioned(value).encode(), 9)).decode()
    return f"<!-- backport:{name} {packed} -->"


def hidden_tail(text: str) -> str:
    """Returns only the hidden lines that end a comment, because a log that is quoted above them may imitate one."""
    lines = takewhile(lambda line: line.startswith("<!-- backport:"), reversed(text.rstrip().split("\n")))
    return "\n".join(reversed(list(lines)))


def reveal(name: str, text: str, shape: type[T]) -> T | None:
    """Returns the last value that is hidden under `name`. Data that a person damaged counts as absent."""
    found = re.findall(rf"^<!-- backport:{name} ([A-Za-z0-9+/=]+) -->\r?$", text, re.MULTILINE)
    try:
        unpacked = zlib.decompressobj().decompress(base64.b64decode(found[-1]), _MOST_UNPACKED_BYTES)
        return codec.decode_versioned(unpacked.decode(), shape, f"The pull request's {name}")
    except (IndexError, ValueError, zlib.error):
        return None
