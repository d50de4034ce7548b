"""Reads media: their metadata, their frames and their numbers."""

import json
from collections.abc import Iterator
from typing import Any

import av
import numpy
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import Image

from backport_validators.media.files import Media, MediaKind

Array = NDArray[Any]
Facts = dict[str, str | int | float]
_KIND_BY_NAME: dict[str, MediaKind] = {"frames": "video", "video": "video", "image": "image"}


class UndecodableError(Exception):
    pass


def interpret(media: Media, wanted: MediaKind | None = None) -> Media:
    """A pipeline's array is a picture if its name or the configuration says so, and its shape allows it."""
    named = next((kind for word, kind in _KIND_BY_NAME.items() if word in media.name), None)
    kind = wanted or named
    if media.kind == "tensor" and kind in ("image", "video") and _channel_axis(numbers(media).shape) is not None:
        return replace(media, kind=kind)
    return media


def describe(media: Media) -> Facts:
    """Decodes all of it."""
    try:
        return _describe(media)
    except (OSError, ValueError, SyntaxError, IndexError, av.FFmpegError, Image.DecompressionBombError) as error:
        raise UndecodableError(
            f"the {media.kind} in {media.name} cannot be decoded ({type(error).__name__})"
        ) from error


def frames(media: Media) -> Iterator[av.VideoFrame]:
    if media.path.suffix == ".npy":
        yield from (av.VideoFrame.from_ndarray(each, format=_format(each)) for each in _pixels(numbers(media)))
    elif media.kind == "image":
        with Image.open(media.path) as image:
            pixels = numpy.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
        yield av.VideoFrame.from_ndarray(pixels, format=_format(pixels))
    else:
        with av.open(str(media.path)) as container:
            yield from container.decode(video=0)


def numbers(media: Media) -> Array:
    if media.path.suffix == ".npy":
        return numpy.asarray(numpy.load(media.path, allow_pickle=False))
    with av.open(str(media.path)) as container:
        resampler = av.AudioResampler(format="fltp")
        parts = [each.to_ndarray() for frame in container.decode(audio=0) for each in resampler.resample(frame)]
    return numpy.concatenate(parts, axis=1)


def data(media: Media) -> Any:
    return json.loads(media.path.read_text())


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
        facts: Facts = {"shape": "x".join(map(str, array.shape)) or "scalar", "type": media.dtype or str(array.dtype)}
        if media.kind != "tensor":
            count, height, width, _ = _pixels(array).shape
            facts = {"size": f"{width}x{height}", "frames": count}
        return facts | ({"NaN": int(nans)} if array.dtype.kind in "fc" and (nans := numpy.isnan(array).sum()) else {})
    if media.kind == "image":
        with Image.open(media.path) as image:
            image.load()
            return {
                "size": f"{image.width}x{image.height}",
                "mode": image.mode,
                "frames": getattr(image, "n_frames", 1),
            }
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


def _pixels(array: Array) -> Array:
    """Frames of bytes, channels last. Floats are taken to span 0 to 1, or -1 to 1 if clearly negative."""
    array = numpy.moveaxis(array, _channel_axis(array.shape) or -1, -1)
    array = array.reshape(-1, *array.shape[-3:])
    if array.dtype.kind == "f":
        array = numpy.nan_to_num(array)
        array = (array + 1) / 2 if array.min() < -0.05 else array
        array = numpy.round(array if array.max() > 8 else array * 255)
    array = numpy.clip(array, 0, 255).astype(numpy.uint8)
    return numpy.ascontiguousarray(array.repeat(3, -1) if array.shape[-1] == 1 else array)


def _format(pixels: Array) -> str:
    return "rgba" if pixels.shape[-1] == 4 else "rgb24"
