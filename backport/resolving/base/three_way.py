"""Splits a three-way merge of texts into what git merges and what it cannot."""

import io
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from backport_validators.system.git import Git, to_bytes, to_text

Lines = list[str]
_MOST_CONFLICTS = 127  # git merge-file exits with their number


class FileVersions(NamedTuple):
    """A file before the pick, on the release, and after the pick."""

    base: str
    release: str
    source: str


class ConflictHunk(NamedTuple):
    base: Lines
    release: Lines
    source: Lines


def split_lines(text: str) -> Lines:
    """Splits lines as git does. `str.splitlines` would also split at a form feed or a lone carriage return."""
    return io.StringIO(text, newline="\n").readlines()


def split_merge(git: Git, texts: FileVersions) -> list[Lines | ConflictHunk]:
    """Returns merged lines and conflicts in turn, merged lines first and last. Each text must end its last line."""
    runs = (len(run) for text in texts for run in re.findall(r"^(?:<+|\|+|=+|>+)", text, re.MULTILINE))
    size = max(runs, default=0) + 7  # The markers are longer than any line that looks like one.
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts._asdict().items():
            Path(folder, name).write_bytes(to_bytes(text))
        files = (f"{folder}/{name}" for name in ("release", "base", "source"))
        options = ("--stdout", "--diff3", f"--marker-size={size}", *("-L", "side") * 3)
        merged = git.run("merge-file", *options, *files, ok=range(_MOST_CONFLICTS + 1))
    pieces = re.split(rf"^[<|=>]{{{size}}}.*\n", to_text(merged.stdout), flags=re.MULTILINE)
    parts: list[Lines | ConflictHunk] = [split_lines(pieces[0])]
    for start in range(1, len(pieces), 4):
        release, base, source, after = map(split_lines, pieces[start : start + 4])
        parts += [ConflictHunk(base, release, source), after]
    return parts


def ending_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else "\n"


def unify_endings(texts: FileVersions) -> tuple[FileVersions, Callable[[str], str]]:
    """Gives the pick's two texts the release's line ends, and each text an end to its last line.

    It also returns a function that takes that last line end off a result, if the sides say so.
    """
    base, release, source = (_common_ending(text) for text in texts)
    if base and release and base == source and base != release:
        texts = FileVersions(texts.base.replace(base, release), texts.release, texts.source.replace(base, release))
    end = release or "\n"
    ended = FileVersions(*(text if not text or text.endswith("\n") else text + end for text in texts))
    base_open, release_open, source_open = (text != whole for text, whole in zip(texts, ended, strict=True))
    stays_open = release_open if source_open == base_open else source_open
    return ended, lambda text: text.removesuffix(end) if stays_open else text


def _common_ending(text: str) -> str | None:
    """Returns the line end that a text uses throughout, or None if it has both kinds or neither."""
    lines, windows = text.count("\n"), text.count("\r\n")
    if not lines or windows not in (0, lines):
        return None
    return "\r\n" if windows else "\n"
