"""Draws two outputs and their difference: once at full size, and in small panels for the HTML report.

They are drawn while the check runs, since the report must work without the `ml` extra and not decode a bundle's files.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy
from PIL import Image, ImageDraw

from backport_evidence.model.run import Panel, Picture
from backport_evidence.verdicts.replies.output import OutputDistance
from backport_validators.media.decoding import Array, frames
from backport_validators.media.files import Media
from backport_validators.workspace.executor import Executor

_SMALL, _LARGEST_PANEL = 256, 640
_CAPTION = 18


class Drawing:
    """Draws one part of an output. Of a video, it takes the frame that differs most, the first and the last."""

    def __init__(
        self, reference: Media, other: Media, gap: OutputDistance, captions: tuple[str, str], executor: Executor
    ) -> None:
        self._other, self._gap, self._captions, self._executor = other, gap, captions, executor
        ours = _stills(reference, gap.worst_frame)
        theirs = _stills(other, gap.worst_frame)
        self._length = max(theirs) + 1
        wanted = (0,) if gap.identical else dict.fromkeys((gap.worst_frame, 0, max(theirs)))
        self._pairs = {index: (ours[index], theirs[index]) for index in wanted if index in ours}
        self._differences = {
            index: _difference(*pair) for index, pair in self._pairs.items() if pair[0].shape == pair[1].shape
        }
        # One gain for all frames, so that they can be compared.
        self._gain = 255 // max([1, *(int(pixels.max()) for pixels in self._differences.values())])

    def keep_sheet(self) -> None:
        """Saves both versions of the worst frame side by side, with their difference stretched to full brightness."""
        index = self._gap.worst_frame
        difference = self._differences[index] * self._gain
        height, width = difference.shape[:2]
        scale = max(1, _SMALL // width)
        sheet = Image.new("RGB", (3 * (width * scale + 4) - 4, height * scale + _CAPTION), "white")
        labels = (*self._captions, f"difference x{self._gain}, frame {index + 1}")
        for place, (pixels, label) in enumerate(zip((*self._pairs[index], difference), labels, strict=True)):
            left = place * (width * scale + 4)
            panel = Image.fromarray(pixels).resize((width * scale, height * scale), Image.Resampling.NEAREST)
            sheet.paste(panel, (left, _CAPTION))
            ImageDraw.Draw(sheet).text((left + 2, 3), label, fill="black")
        path = self._path("difference.png")
        sheet.save(path)
        self._executor.keep(path)

    def keep_panels(self) -> Iterator[Picture]:
        for index in self._pairs:
            frame = f"frame {index + 1} of {self._length}" if self._length > 1 else ""
            if frame and index == self._gap.worst_frame and self._gap.psnr and not self._gap.identical:
                frame += ", where they differ most"
            yield Picture(self._other.name, frame, tuple(self._panels(index)))

    def _panels(self, index: int) -> Iterator[Panel]:
        if self._gap.identical:
            yield self._panel(" and ".join(self._captions), _reduced(self._pairs[index][1]), f"{index + 1}-both")
            return
        for caption, pixels in zip(self._captions, self._pairs[index], strict=True):
            yield self._panel(caption, _reduced(pixels), f"{index + 1}-{caption}")
        if (difference := self._differences.get(index)) is not None:
            caption = f"difference, amplified {self._gain} times" if self._gain > 1 else "difference"
            image = _reduced_to_brightest(difference * self._gain)
            yield self._panel(caption if difference.any() else "no difference", image, f"{index + 1}-difference")

    def _panel(self, caption: str, image: Image.Image, name: str) -> Panel:
        exact = max(image.size) <= _SMALL or image.mode == "RGBA"
        path = self._path(f"panel-{name}.{'png' if exact else 'jpg'}")
        image.save(path, quality=85, subsampling=0)
        self._executor.keep(path)
        return Panel(caption, self._executor.artifacts[-1].path)

    def _path(self, ending: str) -> Path:
        return self._other.path.with_name(f"{self._other.path.stem}-{ending}")


def _stills(media: Media, worst: int) -> dict[int, Array]:
    """Returns the first frame, the worst and the last by index, without holding the others in memory."""
    kept: dict[int, av.VideoFrame] = {}
    for index, frame in enumerate(frames(media)):
        if index - 1 not in (0, worst):
            kept.pop(index - 1, None)
        kept[index] = frame
    return {index: frame.to_ndarray(format="rgba") for index, frame in kept.items()}


def _difference(first: Array, second: Array) -> Array:
    """Returns the difference of two frames in each colour. A change of opacity shows in all of them."""
    difference = numpy.maximum(first, second) - numpy.minimum(first, second)
    return numpy.asarray(numpy.maximum(difference[..., :3], difference[..., 3:]))


def _shrink_factor(pixels: Array) -> int:
    return math.ceil(int(max(pixels.shape[:2])) / _LARGEST_PANEL)


def _reduced(pixels: Array) -> Image.Image:
    opaque = (pixels[..., 3] == 255).all()
    return Image.fromarray(pixels[..., :3] if opaque else pixels).reduce(_shrink_factor(pixels))


def _reduced_to_brightest(pixels: Array) -> Image.Image:
    """Shrinks a difference to each block's brightest pixel, because averaging would fade a single one."""
    factor = _shrink_factor(pixels)
    for axis in (0, 1):
        pixels = numpy.maximum.reduceat(pixels, range(0, pixels.shape[axis], factor), axis)
    return Image.fromarray(pixels)
