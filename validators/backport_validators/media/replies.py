"""The parts of a reply that are worth comparing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy

from backport_validators.media.decoding import interpret, sound_of
from backport_validators.media.files import Media, MediaKind
from backport_validators.targets.messages import ABSENT, Reply, look_up

# OpenAI-style replies differ in these from one request to the next.
_VOLATILE = frozenset({"id", "created", "created_at", "completed_at", "request_id", "system_fingerprint"})


def parts_of(reply: Reply, field: str, wanted: MediaKind | None, stem: Path) -> tuple[Media, ...]:
    """Its media; or, if it has none, its JSON or text. Lists of floats become tensors."""
    media = [interpret(each, wanted) for each in reply.media if f"{each.name}.".startswith(field and f"{field}.")]
    if media:
        return (*media, *filter(None, map(sound_of, media)))
    value = look_up(reply.text or ABSENT if reply.document is None else reply.document, field)
    if value is ABSENT:
        return ()
    tensors: list[tuple[str, Any]] = []
    rest = _without_tensors(value, field, tensors)
    return tuple(_save(rest, tensors, field or "body", stem))


def _without_tensors(value: Any, name: str, tensors: list[tuple[str, Any]]) -> Any:
    if isinstance(value, dict):
        kept = (key for key in value if key not in _VOLATILE)
        return {key: _without_tensors(value[key], f"{name}.{key}".lstrip("."), tensors) for key in kept}
    if isinstance(value, list):
        if {type(each) for each in value} in ({float}, {float, int}):
            tensors.append((name, value))
            return "numbers"
        return [_without_tensors(each, f"{name}.{index}".lstrip("."), tensors) for index, each in enumerate(value)]
    return value


def _save(rest: Any, tensors: list[tuple[str, Any]], name: str, stem: Path) -> Iterator[Media]:
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(rest))
    yield Media(name, "data", path)
    for number, (place, values) in enumerate(tensors, 1):
        path = stem.with_name(f"{stem.name}-{number}.npy")
        numpy.save(path, numpy.array(values, dtype=float))
        yield Media(place or "numbers", "tensor", path)
