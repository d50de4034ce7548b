"""Keeps facts by blob id, and the latest selections. A damaged cache, or another release's, is ignored."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from backport_evidence.storage.codec import write_atomically
from backport_validators.selection.process_pool import extract_all
from backport_validators.system.git import Git

T = TypeVar("T")
_OLDER_ENTRIES = 4000  # kept beside those in use, for other branches
_OLDER_ANSWERS = 16
_OTHER_CODE = ("python/imports.py", "python/project_layout.py", "system/git_trees.py")


class BlobCache(Generic[T]):
    """Keeps what `extract` makes of the text of each blob."""

    def __init__(self, blobs: "Blobs", extract: Callable[[str], T], shape: type[T]) -> None:
        self._blobs = blobs
        self._extract = extract
        self._shape = shape
        self._decoder = msgspec.msgpack.Decoder(shape)
        self._file = blobs.cache_folder / extract.__name__
        self._stored = _load(self._file)
        self._used: dict[str, T] = {}
        self._is_dirty = False

    def of(self, ids: Iterable[str]) -> dict[str, T]:
        wanted = list(ids)
        unknown = [blob for blob in wanted if blob not in self._used and blob not in self._stored]
        if texts := self._blobs.texts(unknown):
            self._used.update(zip(texts, extract_all(self._extract, list(texts.values()), self._shape), strict=True))
            self._is_dirty = True
        for blob in wanted:
            if blob not in self._used:
                self._used[blob] = self._decoder.decode(self._stored[blob])
        return {blob: self._used[blob] for blob in wanted}

    def save(self) -> None:
        if self._is_dirty:
            older = [(blob, raw) for blob, raw in self._stored.items() if blob not in self._used][-_OLDER_ENTRIES:]
            _store(self._file, dict(older) | self._used)
            self._is_dirty = False


class Blobs:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._texts: dict[str, str] = {}
        self.cache_folder = _folder(git)

    def texts(self, ids: list[str]) -> dict[str, str]:
        for blob, content in self._git.blobs(blob for blob in ids if blob not in self._texts).items():
            self._texts[blob] = content.decode(errors="backslashreplace")
        return {blob: self._texts[blob] for blob in ids}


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
