"""Splits a reply into the parts that are compared: its media, its lists of floats and the rest of its JSON."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy

from backport_validators.media.decoding import interpret, sound_of
from backport_validators.media.files import Media, MediaKind, Parts
from backport_validators.services.messages import ABSENT, Reply

WHOLE_JSON = "(JSON)"  # the name of the part that holds a reply's JSON, if no `field` is chosen


def parts_of(reply: Reply, field: str, wanted: MediaKind | None, stem: Path, *, with_json: bool = True) -> Parts:
    """Returns the parts under `field`. Without `with_json`, a reply that has media gives only those."""
    chosen = [part for part in reply.media if not field or f"{part.name}.".startswith(f"{field}.")]
    media = [interpret(part, wanted) for part in chosen]
    parts = [*media, *filter(None, map(sound_of, media))]
    if reply.document is None and reply.joined is None:
        value = ABSENT if media or field else reply.text or ABSENT
    else:
        value = reply.value_at(field)
    if value is ABSENT or (media and not with_json):
        return tuple(parts)
    tensors: dict[str, list[float]] = {}
    rest = _without_parts(value, field, {part.name for part in media}, tensors)
    if field not in (*tensors, *(part.name for part in media)):
        path = stem.with_suffix(".json")
        path.write_text(json.dumps(rest))
        parts.append(Media(field or WHOLE_JSON, "data", path))
    for number, (place, values) in enumerate(tensors.items(), 1):
        path = stem.with_name(f"{stem.name}-{number}.npy")
        numpy.save(path, numpy.array(values, dtype=float))
        parts.append(Media(place, "tensor", path))
    return tuple(parts)


def _without_parts(value: Any, name: str, media: set[str], tensors: dict[str, list[float]]) -> Any:
    """Leaves a mark in the place of each medium and each list of floats, and moves those lists into `tensors`."""
    if name in media:
        return "(media)"
    if isinstance(value, str) and name.endswith(".embedding"):
        with suppress(ValueError):  # This is how OpenAI's clients ask for them.
            tensors[name] = numpy.frombuffer(base64.b64decode(value, validate=True), "<f4").tolist()
            return "(floats)"
    if isinstance(value, dict):
        return {key: _without_parts(item, f"{name}.{key}".lstrip("."), media, tensors) for key, item in value.items()}
    if not isinstance(value, list) or "logprobs" in name:  # Those are needed beside their tokens, to find a tie.
        return value
    if set(map(type, value)) in ({float}, {float, int}):
        tensors[name or "numbers"] = value
        return ["(floats)"]
    return [_without_parts(item, f"{name}.{index}".lstrip("."), media, tensors) for index, item in enumerate(value)]
