"""Encodes and decodes everything that is stored, as versioned JSON."""

import hashlib
import json
import os
import threading
from pathlib import Path
from typing import TypeVar

import msgspec

from backport_evidence.errors import RefusedError

FORMAT = 1
T = TypeVar("T")


def encode(value: object) -> str:
    """Returns one line of JSON. The standard encoder is used because it can carry file names that are not UTF-8."""
    document = msgspec.to_builtins(value)
    readable = json.dumps(document, ensure_ascii=False)
    return readable if readable.isprintable() else json.dumps(document)


def decode(text: str, shape: type[T]) -> T:
    """Returns the value that `encode` wrote. Raises ValueError if the text is not of that shape."""
    return _convert(_loads(text), shape)


def encode_versioned(value: msgspec.Struct) -> str:
    return encode({"format": FORMAT, **msgspec.to_builtins(value)})


def decode_versioned(text: str, shape: type[T], what: str) -> T:
    """Returns the stored value. Raises ValueError for damaged text, and refuses what a later release wrote."""
    document = _loads(text)
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise ValueError("it has no format number")
    if document["format"] > FORMAT:
        message = f"{what} has format {document['format']}; this release of backport reads up to {FORMAT}."
        raise RefusedError(message, hint="Upgrade backport.")
    return _convert(document, shape)


def file_name(branch: str) -> str:
    """Returns a digest to file a branch under, because its name may be too long, or differ only in case."""
    return hashlib.sha256(branch.encode(errors="surrogateescape")).hexdigest()[:16] + ".json"


def save(path: Path, value: msgspec.Struct) -> None:
    write_atomically(path, f"{encode_versioned(value)}\n".encode())


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a kill or a full disk leaves the old one or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Path, shape: type[T]) -> T | None:
    try:
        return decode_versioned(path.read_text(encoding="utf-8"), shape, str(path))
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise RefusedError(f"{path} is damaged: {error}", hint="Move the file away, then try again.") from error


def _loads(text: str) -> object:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _convert(document: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
