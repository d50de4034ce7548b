"""Reads media: their metadata, their frames and their numbers."""

import re
from collections.abc import Iterator
from typing import Any

import av
import numpy
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from backport_validators.media.files import Media, MediaKind

Array = NDArray[Any]
Facts = dict[str, str | int | float]
_PICTURE_NAME = re.compile(r"(?:^|\.)(?:(frames|videos?)|images?)(?:\.\d+)*$")
_MEDIA_NAME = re.compile(r"(?:^|\.)(?:frames|videos?|images?|audios?|waveforms?)(?:\.\d+)*$")
_DEEP_MODES = ("I", "F")  # and their variants, which do not fit in a byte


class UndecodableError(Exception):
    pass


def interpret(media: Media, wanted: MediaKind | None = None) -> Media:
    """Settles a medium's kind. An array is a picture if that is `wanted`, or if its name, shape and values say so."""
    if media.path.suffix != ".npy":
        deep = media.kind == "image" and str(describe(media)["mode"]).startswith(_DEEP_MODES)
        return replace(media, kind="tensor") if deep or (wanted == "tensor" and media.kind == "image") else media
    array = numbers(media)
    if wanted == "tensor" or not array.size or _channel_axis(array.shape) is None:
        return media
    if wanted:
        return replace(media, kind=wanted)
    named = _PICTURE_NAME.search(media.name)
    fits = array.dtype == numpy.uint8 or (array.dtype.kind == "f" and not (numpy.abs(array) > 1.5).any())
    return replace(media, kind="video" if named[1] else "image") if named and fits else media


def describe(media: Media) -> Facts:
    """Returns a medium's metadata. It decodes all of it, so that any damage shows."""
    try:
        return _describe(media)
    except (OSError, ValueError, SyntaxError, IndexError, av.FFmpegError, Image.DecompressionBombError) as error:
        message = f"the {media.kind} in {media.name} cannot be decoded ({type(error).__name__})"
        raise UndecodableError(message) from error


def frames(media: Media) -> Iterator[av.VideoFrame]:
    if media.path.suffix == ".npy":
        yield from (av.VideoFrame.from_ndarray(frame, format=_format(frame)) for frame in _pixels(numbers(media)))
    elif media.kind == "image":
        with Image.open(media.path) as image:
            for page in ImageSequence.Iterator(image):
                pixels = numpy.asarray(page.convert("RGBA" if image.has_transparency_data else "RGB"))
                yield av.VideoFrame.from_ndarray(pixels, format=_format(pixels))
    else:
        with av.open(str(media.path)) as container:
            yield from container.decode(video=0)


def numbers(media: Media) -> Array:
    if media.path.suffix == ".npy":
        return numpy.asarray(numpy.load(media.path, allow_pickle=False))
    if media.path.suffix == ".pcm":
        return numpy.asarray(numpy.fromfile(media.path, "<i2")[None] / 2**15)
    if media.kind == "tensor":
        with Image.open(media.path) as image:
            return numpy.stack([numpy.asarray(page, dtype=numpy.float64) for page in ImageSequence.Iterator(image)])
    with av.open(str(media.path)) as container:
        resampler = av.AudioResampler(format="fltp")
        parts = [part.to_ndarray() for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    return numpy.concatenate(parts, axis=1)


def sound_of(media: Media) -> Media | None:
    if media.kind != "video" or media.path.suffix == ".npy":
        return None
    with av.open(str(media.path)) as container:
        return Media(f"{media.name} (sound)", "audio", media.path) if container.streams.audio else None


def _describe(media: Media) -> Facts:
    if media.kind == "data":
        return {}
    if media.path.suffix == ".npy":
        array = numbers(media)
        if not array.size and _MEDIA_NAME.search(media.name):
            raise UndecodableError(f"{media.name} is empty")
        facts: Facts = {"shape": "x".join(map(str, array.shape)) or "scalar", "type": media.dtype or str(array.dtype)}
        if media.kind != "tensor":
            count, height, width, _ = _pixels(array).shape
            facts |= {"size": f"{width}x{height}", "frames": count, "range": "{} to {}".format(*_range(array))}
        if array.dtype.kind in "fc" and (nans := numpy.isnan(array).sum()):
            facts["NaN"] = int(nans)
        return facts
    if media.path.suffix == ".pcm":
        return {"channels": 1, "samples": numbers(media).shape[1]}
    if media.kind in ("image", "tensor"):
        with Image.open(media.path) as image:
            image.load()
            size = f"{image.width}x{image.height}"
            return {"size": size, "mode": image.mode, "frames": getattr(image, "n_frames", 1)}
    with av.open(str(media.path)) as container:
        if media.kind == "audio":
            channels, samples = numbers(media).shape
            return {"channels": channels, "samples": samples, "rate": container.streams.audio[0].rate}
        stream = container.streams.video[0]
        count = sum(1 for _ in container.decode(stream))
        if not count:
            raise ValueError("no frames")
        rate = round(float(stream.average_rate or stream.guessed_rate or 0), 3)
        return {
            "size": f"{stream.width}x{stream.height}",
            "mode": stream.format.name if stream.format else "",
            "frames": count,
            "rate": int(rate) if rate.is_integer() else rate,
        }


def _channel_axis(shape: tuple[int, ...]) -> int | None:
    axes = [axis for axis in (-1, -3, -4) if len(shape) >= max(-axis, 3)]
    return next((axis for channels in (3, 4, 1) for axis in axes if shape[axis] == channels), None)


def _range(array: Array) -> tuple[int, int]:
    """Guesses from an array's values which of them stand for black and for white."""
    if array.dtype.kind != "f" or (array > 8).any():
        return 0, 255
    return (-1, 1) if (array < -0.05).any() else (0, 1)


def _pixels(array: Array) -> Array:
    """Returns an array as frames of bytes, with the channels last."""
    low, high = _range(array)
    array = numpy.moveaxis(array, _channel_axis(array.shape) or -1, -1)
    array = numpy.nan_to_num(array.reshape(-1, *array.shape[-3:]))
    array = numpy.round((numpy.clip(array, low, high) - low) * (255 / (high - low))).astype(numpy.uint8)
    return numpy.ascontiguousarray(array.repeat(3, -1) if array.shape[-1] == 1 else array)


def _format(pixels: Array) -> str:
    return "rgba" if pixels.shape[-1] == 4 else "rgb24"
