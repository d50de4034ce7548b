"""Keeps outlines by blob id, and the latest selections. A damaged cache, or another release's, is ignored."""

import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from backport_evidence.storage.codec import write_atomically
from backport_validators.selection.progress import note_files_read
from backport_validators.selection.scanning.units import Unit
from backport_validators.system.git import Git

T = TypeVar("T")
_UNITS = msgspec.msgpack.Decoder(list[Unit])
_OLDER_ENTRIES = 4000  # kept beside those in use, for other branches
_OLDER_ANSWERS = 16
_OTHER_CODE = ("python/imports.py", "python/project_layout.py", "python/project_version.py", "system/git_trees.py")


class OutlineCache:
    """Keeps the units of each file that has been parsed."""

    def __init__(self, git: Git) -> None:
        self._file = _folder(git) / "outlines"
        self._stored = _load(self._file)
        self._used: dict[str, list[Unit]] = {}

    def get(self, key: str, read: Callable[[], list[Unit]]) -> list[Unit]:
        if key not in self._used:
            self._used[key] = _UNITS.decode(self._stored[key]) if key in self._stored else read()
            note_files_read(len(self._used))
        return self._used[key]

    def save(self) -> None:
        if not self._used.keys() <= self._stored.keys():
            older = [(key, raw) for key, raw in self._stored.items() if key not in self._used][-_OLDER_ENTRIES:]
            _store(self._file, dict(older) | self._used)


def cached_answer(git: Git, question: str, answer: Callable[[], T], shape: type[T]) -> T:
    """Returns the stored answer, or computes and stores it. `question` must hold all that the answer depends on."""
    file = _folder(git) / "answers"
    stored = _load(file)
    if question in stored:
        return msgspec.msgpack.decode(stored[question], type=shape)
    found = answer()
    _store(file, dict(list(stored.items())[-_OLDER_ANSWERS:]) | {question: found})
    return found


def _folder(git: Git) -> Path:
    return Path(git.text("rev-parse", "--path-format=absolute", "--git-common-dir"), "backport/cache")


def _load(file: Path) -> dict[str, msgspec.Raw]:
    with suppress(OSError, msgspec.DecodeError):
        stored = file.read_bytes()
        if stored[:4] == _checksum(stored[4:]):
            return msgspec.msgpack.decode(stored[4:], type=dict[str, msgspec.Raw])
    return {}


def _store(file: Path, entries: Mapping[str, object]) -> None:
    with suppress(OSError, UnicodeError):  # The folder may be read-only, and a path need not be valid UTF-8.
        content = msgspec.msgpack.encode(entries)
        write_atomically(file, _checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content, _code_version()).to_bytes(4)


@cache
def _code_version() -> int:
    """Returns a checksum of our own source, because facts hold only for the code that found them."""
    here = Path(__file__).parent
    files = [*sorted(here.rglob("*.py")), *(here.parent / name for name in _OTHER_CODE)]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
