"""Embeds a run's pictures. A run may come from a bundle, so neither its paths nor its files are trusted."""

import base64
import struct
from pathlib import Path
from typing import NamedTuple

from backport_evidence.model.run import CheckResult, Finding, Panel, Picture, Run
from backport_evidence.reports.html.results import urgency
from backport_evidence.storage.store import Store

_LARGEST_FILE, _ROOM = 2_000_000, 12_000_000
_MOST_PIXELS = 4096 * 4096
_MOST_ARTIFACTS = 24
_PNG, _JPEG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\xff\xd8\xff"
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


class Image(NamedTuple):
    caption: str
    address: str = ""
    width: int = 0
    height: int = 0
    why_not: str = ""


class Exhibit(NamedTuple):
    """The pictures of one finding or, without a finding, those among a check's artifacts."""

    result: CheckResult
    finding: Finding | None
    pictures: list[tuple[Picture, list[Image]]]


def gallery(run: Run, store: Store) -> list[Exhibit]:
    """Returns the run's pictures. Those of what blocks come first, and so have the first claim to the room."""
    exhibits = []
    for result in run.results:
        illustrated = [finding for finding in result.findings if finding.pictures]
        exhibits += [Exhibit(result, finding, []) for finding in illustrated] or [Exhibit(result, None, [])]
    exhibits.sort(key=lambda exhibit: urgency(exhibit.finding))
    embedder = _Embedder(store.run_folder("").resolve(), run.id)
    for result, finding, pictures in exhibits:
        for picture in finding.pictures if finding else _artifact_pictures(result):
            pictures.append((picture, [embedder.image(result, panel) for panel in picture.panels]))
    return [exhibit for exhibit in exhibits if exhibit.pictures]


def _artifact_pictures(result: CheckResult) -> tuple[Picture, ...]:
    paths = [file.path for file in result.artifacts if file.path.lower().endswith((".png", ".jpg", ".jpeg"))]
    panels = tuple(Panel(path.removeprefix(f"checks/{result.check.name}/"), path) for path in paths[:_MOST_ARTIFACTS])
    some = f"{len(panels)} of {len(paths)}" if len(panels) < len(paths) else ""
    return (Picture("Kept with the run", some, panels),) if panels else ()


class _Embedder:
    def __init__(self, runs: Path, own_run: str) -> None:
        self._runs = runs
        self._own_run = own_run
        self._room = _ROOM

    def image(self, result: CheckResult, panel: Panel) -> Image:
        size = next((file.size for file in result.artifacts if file.path == panel.path), 0)
        if size > min(_LARGEST_FILE, self._room):
            why = "it is too large" if size > _LARGEST_FILE else "the report has no room for more pictures"
            return Image(panel.caption, why_not=f"{why}. The run keeps it as {panel.path}")
        content = self._read(result.run or self._own_run, panel.path, size)
        if not content:
            return Image(panel.caption, why_not="its file is missing, or is not the one that the run kept")
        form, width, height = _identify(content)
        if not 0 < width * height <= _MOST_PIXELS:
            return Image(panel.caption, why_not="it is too large" if width * height else "it is not a PNG or a JPEG")
        self._room -= size
        return Image(panel.caption, f"data:image/{form};base64,{base64.b64encode(content).decode()}", width, height)

    def _read(self, run: str, path: str, size: int) -> bytes:
        folder = self._runs / run
        file = folder / path
        try:
            # A path that resolves to itself has no link and no `..` in it.
            inside = self._runs in folder.parents and folder in file.parents and file.resolve() == file
            return file.read_bytes() if inside and file.is_file() and file.stat().st_size == size else b""
        except (OSError, ValueError, RuntimeError):  # The last is a loop of links.
            return b""


def _identify(content: bytes) -> tuple[str, int, int]:
    """Returns the image's format, width and height, or zeros if it is neither a PNG nor a JPEG."""
    if content.startswith(_PNG) and len(content) >= len(_PNG) + 8:
        width, height = struct.unpack_from(">II", content, len(_PNG))
        return "png", width, height
    place = 2
    while content.startswith(_JPEG) and place + 9 <= len(content) and content[place] == 0xFF:
        marker, length, height, width = struct.unpack_from(">xBHxHH", content, place)
        if marker in _JPEG_FRAMES:
            return "jpeg", width, height
        place += 2 + length
    return "", 0, 0
