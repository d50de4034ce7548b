"""Keeps small values that save work and may be lost at any time, each under a digest of what it depends on."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from backport_evidence.errors import RefusedError
from backport_evidence.storage import codec
from backport_validators.system.git import to_bytes

S = TypeVar("S", bound=Struct)


def digest(*facts: object) -> str:
    return hashlib.sha256(to_bytes(codec.encode(facts))).hexdigest()


class DiskCache:
    """A folder of values. When `fresh`, it returns none of them, but still stores new ones."""

    def __init__(self, folder: Path, *, fresh: bool) -> None:
        self._folder = folder
        self._fresh = fresh

    def recall(self, key: str, shape: type[S]) -> S | None:
        with suppress(RefusedError, OSError):  # A damaged entry only costs the work that it would have saved.
            return None if self._fresh else codec.load(self._folder / f"{key}.json", shape)
        return None

    def note(self, key: str, value: Struct) -> None:
        codec.save(self._folder / f"{key}.json", value)
