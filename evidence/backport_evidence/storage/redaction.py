"""Takes secrets and this machine's paths out of anything that may be published."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from msgspec import Struct
from msgspec.structs import astuple, replace

from backport_evidence.model.run import Finding

HIDDEN = "[redacted]"
T = TypeVar("T")

_SECRET_NAME = re.compile(
    r"(?:TOKEN|SECRET|PASS(?:WORD|WD|PHRASE)|CREDENTIALS?|APIKEY|_PWD?|(?:^|_)(?:KEY|PAT|AUTH|PASS))(?:_|$)", re.I
)
_SHORTEST_SECRET = 8  # Shorter values are switches and counts; hiding them would garble the report.
_SHORTEST_PIECE, _LONGEST_PIECE = 4, 640
_SECRET_SHAPES = re.compile(
    r"""
      ghs_[\w.-]{35,}[\w-]
    | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,} | \bhf_[A-Za-z0-9]{30,} | \bglpat-[\w-]{20,}
    | \bsk-[\w-]{32,} | \bxox[abprs]-[\w-]{10,} | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b | \bpypi-AgE[\w-]{20,}
    | \beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10,}
    | -----BEGIN[A-Z ]*PRIVATE\ KEY-----[\s\S]*?(?:-----END[A-Z ]*PRIVATE\ KEY-----|\Z)
    | \b(?:gh[pousr]_|github_pat_|hf_|glpat-|sk-|xox[abprs]-|pypi-AgE)[\w-]*\.\.\.[\w-]{8,}
    | (?<=://)[^/\s@]+(?=@)
    """,
    re.VERBOSE,
)
_AUTHORIZATION = re.compile(r"(authorization\W{1,6}(?:bearer|basic|token) +)[\w.~+/=-]+", re.I)
# A path may be glued to a URL's scheme or to a compiler's option.
_GLUED = r"(?<=://)|(?<=:///)|(?<=(?<![\w-])-[A-Za-z])|(?<=-isystem)"
_ABSOLUTE_PATH = re.compile(rf"(?:{_GLUED}|(?<![\w./>~)}}\]-]))(?:\.\./|/)(?:[\w.+@%=~-]+/)+[\w.+@%=~-]*")
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
# The same on every machine, or as likely a server's route as a folder.
_IMPERSONAL_FOLDERS = frozenset({"dev", "proc", "sys", "etc", "bin"})
# These hold values of ours alone, which a secret that happens to match must not garble.
_UNTOUCHED_FIELDS = frozenset({"base", "head", "commit", "fingerprint", "folder", "outcome", "kind", "kept"})


def hide_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    secrets = list(secrets)
    for secret in secrets:
        text = text.replace(secret, HIDDEN)
    if "..." in text:
        for secret in secrets:
            text = _hide_ends(text, secret)
    return _AUTHORIZATION.sub(rf"\1{HIDDEN}", _SECRET_SHAPES.sub(HIDDEN, text))


def strip_colour(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text)


class Redactor:
    def __init__(self, variables: Iterable[tuple[str, str]], roots: Iterable[Path] = ()) -> None:
        """Learns the secrets among `variables`. Paths under `roots` will become relative."""
        secrets = {value for name, value in variables if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET}
        self._secrets = sorted({form for secret in secrets for form in _spellings(secret)}, key=len, reverse=True)
        places = {str(Path.home()): "~"} | {str(root): "." for root in roots}
        self._places: Mapping[str, str] = {place: name for place, name in places.items() if place != "/"}
        alternatives = "|".join(re.escape(place) for place in sorted(self._places, key=len, reverse=True))
        self._place = re.compile(rf"(?:{_GLUED}|(?<![\w./~-]))({alternatives or '(?!)'})(/|(?![\w-]|\.\w))")
        self._top_folders = ({"home", "Users", "tmp"} | set(os.listdir("/"))) - _IMPERSONAL_FOLDERS

    def text(self, text: str) -> str:
        text = hide_secrets(strip_colour(text), self._secrets)
        if "/" not in text:
            return text
        return _ABSOLUTE_PATH.sub(self._shorten, self._place.sub(self._abbreviate_place, text))

    def deep(self, value: T) -> T:
        """Returns a copy of `value` with every string in it redacted."""
        copy: object = value
        if isinstance(value, str) and not isinstance(value, Enum):
            copy = self.text(value) if value else value
        elif isinstance(value, tuple):
            copy = tuple(self.deep(item) for item in value)
            if value and isinstance(value[0], Finding):
                copy = tuple(_with_distinct_ids(value, copy))
        elif isinstance(value, Struct):
            fields = zip(value.__struct_fields__, astuple(value), strict=True)
            redacted = {name: self.deep(field) for name, field in fields if field and name not in _UNTOUCHED_FIELDS}
            copy = replace(value, **redacted)
        return copy  # type: ignore[return-value]

    def _abbreviate_place(self, match: re.Match[str]) -> str:
        name = self._places[match[1]]
        return "" if name == "." and match[2] else name + match[2]

    def _shorten(self, match: re.Match[str]) -> str:
        """Keeps only the part of an absolute path that says what the file is."""
        parts = [part for part in match[0].split("/") if part != ".."]
        for library in ("site-packages", "dist-packages"):
            if library in parts:
                return "/".join(["<env>", *parts[parts.index(library) + 1 :]])
        # pytest prints files outside the project relative to it: ../../home/me/lib/x.py
        first = next(filter(None, parts), "")
        outside = match[0].startswith(("/", "../../"))
        personal = first in self._top_folders or match[0].startswith("/dev/shm/")
        return f"<path>/{parts[-1]}" if outside and personal else match[0]


def _spellings(secret: str) -> set[str]:
    """Returns a secret as it is, as in a URL, and as quoted once or twice by Python or JSON."""
    forms = {secret}
    for _ in range(2):
        for form in list(forms):
            # With both kinds of quote in a string, repr escapes the single ones.
            forms |= {repr(form)[1:-1], repr(f'{form}"')[1:-2], repr(os.fsencode(form))[2:-1], json.dumps(form)[1:-1]}
    return forms | {quote(os.fsencode(secret), safe="")}


def _hide_ends(text: str, secret: str) -> str:
    """Hides what is left of a secret that pytest has shortened to its two ends: 'abc...xyz'."""
    if secret[:_SHORTEST_PIECE] not in text and secret[-_SHORTEST_PIECE:] not in text:
        return text
    pieces = text.split("...")
    for index in range(len(pieces) - 1):
        before, after = pieces[index : index + 2]
        start, end = _overlap(before, secret), _overlap(secret, after)
        if max(start, end) >= _SHORTEST_PIECE:
            pieces[index] = before[:-start] + HIDDEN if start else before
            pieces[index + 1] = HIDDEN + after[end:] if end else after
    return "...".join(pieces)


def _overlap(left: str, right: str) -> int:
    """Returns the length of the longest end of `left` that `right` starts with."""
    lengths = range(min(len(left), len(right), _LONGEST_PIECE), 0, -1)
    return next((length for length in lengths if left.endswith(right[:length])), 0)


def _with_distinct_ids(originals: Iterable[Finding], redacted: Iterable[Finding]) -> Iterator[Finding]:
    """Numbers the ids that differed only in what was taken out."""
    numbers: dict[str, dict[str, int]] = {}
    for original, finding in zip(originals, redacted, strict=True):
        alike = numbers.setdefault(finding.id, {})
        number = alike.setdefault(original.id, len(alike) + 1)
        yield finding if number == 1 else replace(finding, id=f"{finding.id} ({number})")
