"""Facts about blobs, kept between runs. The cache may be deleted, damaged or read-only at any time."""

import os
import threading
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from backport_validators.git import Git

T = TypeVar("T")
_OLDER_ENTRIES = 4000  # kept beside those in use, for other branches


class Facts(Generic[T]):
    """What `extract` makes of the text of each blob."""

    def __init__(self, blobs: "Blobs", extract: Callable[[str], T], shape: type[T]) -> None:
        self._blobs = blobs
        self._extract = extract
        self._decoder = msgspec.msgpack.Decoder(shape)
        self._file = blobs.cache_folder / extract.__name__
        self._stored = self._load()
        self._used: dict[str, T] = {}
        self._new: set[str] = set()

    def of(self, ids: Iterable[str]) -> dict[str, T]:
        wanted = list(ids)
        unknown = [each for each in wanted if each not in self._used and each not in self._stored]
        for blob, text in self._blobs.texts(unknown).items():
            self._used[blob] = self._extract(text)
            self._new.add(blob)
        for blob in wanted:
            if blob not in self._used:
                self._used[blob] = self._decoder.decode(self._stored[blob])
        return {blob: self._used[blob] for blob in wanted}

    def save(self) -> None:
        if not self._new:
            return
        older = [each for each in self._stored.items() if each[0] not in self._used][-_OLDER_ENTRIES:]
        content = msgspec.msgpack.encode(dict(older) | self._used)
        draft = self._file.with_suffix(f".{os.getpid()}.{threading.get_ident()}.tmp")
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_seal(content) + content)
                draft.replace(self._file)
            finally:
                draft.unlink(missing_ok=True)
        self._new.clear()

    def _load(self) -> dict[str, msgspec.Raw]:
        with suppress(OSError, msgspec.DecodeError):
            stored = self._file.read_bytes()
            if stored[:4] == _seal(stored[4:]):
                return msgspec.msgpack.decode(stored[4:], type=dict[str, msgspec.Raw])
        return {}


class Blobs:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._texts: dict[str, str] = {}
        self.cache_folder = Path(git.text("rev-parse", "--path-format=absolute", "--git-common-dir"), "backport/cache")

    def texts(self, ids: list[str]) -> dict[str, str]:
        for blob, content in self._git.blobs(each for each in ids if each not in self._texts).items():
            self._texts[blob] = content.decode(errors="backslashreplace")
        return {blob: self._texts[blob] for blob in ids}


def _seal(content: bytes) -> bytes:
    return zlib.crc32(content, _version()).to_bytes(4)


@cache
def _version() -> int:
    """Facts hold only for the code that found them."""
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
