"""Finds media in a reply, and makes files for a request. This needs no extra."""

import base64
import binascii
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

MediaKind = Literal["image", "video", "audio", "tensor", "data"]
PICTURES = ("image", "video")
DECODERS = ("av", "numpy", "PIL")  # what reading them needs
SIZE = r"^([1-9][0-9]{0,3})x([1-9][0-9]{0,3})$"

_SIGNATURES: tuple[tuple[bytes, MediaKind, str], ...] = (
    (rb"\x89PNG", "image", ".png"),
    (rb"\xff\xd8\xff", "image", ".jpg"),
    (rb"RIFF....WEBP", "image", ".webp"),
    (rb"GIF8[79]a", "video", ".gif"),
    (rb"....ftypM4A", "audio", ".m4a"),
    (rb"....ftyp", "video", ".mp4"),
    (rb"\x1aE\xdf\xa3", "video", ".webm"),
    (rb"RIFF....WAVE", "audio", ".wav"),
    (rb"fLaC", "audio", ".flac"),
    (rb"OggS\0", "audio", ".ogg"),
    (rb"ID3[\x02-\x04]", "audio", ".mp3"),
    (rb"\x93NUMPY", "tensor", ".npy"),
)
_DECLARED: dict[str, MediaKind] = {"image": "image", "video": "video", "audio": "audio"}
_RAW_SOUND = ("audio/pcm", "audio/l16")
_ENCODED_FIELDS = {"b64_json": "image/", "audio.data": "audio/pcm"}
_WAV_HEADER = re.compile(rb"RIFF....WAVE.{0,200}?data(....)", re.DOTALL)
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")


class Media(Struct, frozen=True):
    name: str  # where it was in the reply
    kind: MediaKind
    path: Path
    dtype: str = ""


Parts = tuple[Media, ...]  # of one result


def save_media(name: str, media_type: str, content: bytes, stem: Path) -> Media | None:
    """Saves content that is media, or that only claims to be, so that its failure to decode is seen."""
    known = [(kind, suffix) for signature, kind, suffix in _SIGNATURES if re.match(signature, content, re.DOTALL)]
    declared = _DECLARED.get(media_type.partition("/")[0]), ".pcm" if media_type.lower() in _RAW_SOUND else ".bin"
    kind, suffix = known[0] if known else declared
    if kind is None:
        return None
    path = stem.with_name(stem.name + suffix)
    path.write_bytes(content)
    return Media(name, kind, path)


def media_in_document(value: Any, name: str = "") -> Iterator[tuple[str, str, bytes]]:
    """Yields the place, declared type and content of whatever is encoded in a JSON reply."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from media_in_document(item, f"{name}.{key}".lstrip("."))
    elif isinstance(value, str):
        url = _DATA_URL.match(value)
        by_name = next((media_type for end, media_type in _ENCODED_FIELDS.items() if name.endswith(end)), "")
        declared = url[1] if url else by_name
        if declared or len(value) > 64:
            try:
                yield name, declared, base64.b64decode(value[url.end() if url else 0 :], validate=not declared)
            except (binascii.Error, ValueError):
                yield name, declared, b""


def is_empty(media: Media) -> bool:
    """Whether a file has no content, or only the header of a WAV file."""
    with media.path.open("rb") as file:
        start = file.read(256)
    return not start or bool(_WAV_HEADER.fullmatch(start))


def join_sound(pieces: Sequence[bytes]) -> bytes:
    """Joins the pieces of streamed sound. If they are WAV files, the first header stays, with its length unstated."""
    pieces = [piece for piece in pieces if piece]
    if not pieces or not (first := _WAV_HEADER.match(pieces[0])):
        return b"".join(pieces)
    samples = (piece[header.end() :] if (header := _WAV_HEADER.match(piece)) else piece for piece in pieces)
    return pieces[0][: first.start(1)] + b"\xff" * 4 + b"".join(samples)


def upload(source: str, index: int, locate: Callable[[str], Path]) -> tuple[str, bytes]:
    """Returns the name and content of a file to send. A size such as "64x64" stands for a made-up image."""
    if size := re.match(SIZE, source):
        return f"image-{index + 1}.png", _gradient(int(size[1]), int(size[2]), index)
    path = locate(source)
    return path.name, path.read_bytes()


def _gradient(width: int, height: int, index: int) -> bytes:
    """Makes a PNG. Each index gives another, since a server may fold equal images into one."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    row = bytearray(bytes([0, 0, index * 47 % 256]) * width)
    row[0::3] = bytes(x * 255 // width for x in range(width))
    rows = []
    for y in range(height):
        row[1::3] = bytes([y * 255 // height]) * width
        rows.append(b"\0" + row)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"".join(rows))) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks
