"""The parts of a reply that are worth comparing."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy

from backport_validators.media.decoding import interpret, sound_of
from backport_validators.media.files import Media, MediaKind
from backport_validators.services.messages import ABSENT, Reply, look_up

# OpenAI-style replies differ in these from one request to the next.
_VOLATILE = frozenset({"created", "created_at", "completed_at", "request_id", "system_fingerprint"})
_GENERATED_TEXT = frozenset({"content", "text", "transcript", "revised_prompt"})


def parts_of(reply: Reply, field: str, wanted: MediaKind | None, stem: Path) -> tuple[Media, ...]:
    """Its media and the text generated with them; or, if it has none, its JSON or text. Floats become tensors."""
    media = [interpret(each, wanted) for each in reply.media if f"{each.name}.".startswith(field and f"{field}.")]
    value = look_up(reply.text or ABSENT if reply.document is None else reply.document, field)
    if media:
        texts = dict(_texts(value, field, {each.name for each in media}))
        return (*media, *filter(None, map(sound_of, media)), *(_save(texts, {}, "text", stem) if texts else ()))
    if value is ABSENT:
        return ()
    if isinstance(value, dict) and not field:
        value = {key: each for key, each in value.items() if key != "id"}
    tensors: dict[str, list[float]] = {}
    return tuple(_save(_without_floats(value, field, tensors), tensors, field or "body", stem))


def _texts(value: Any, name: str, taken: set[str]) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(each, f"{name}.{key}".lstrip("."), taken)
    elif isinstance(value, str) and name.rpartition(".")[2] in _GENERATED_TEXT and name not in taken:
        yield name, value


def _without_floats(value: Any, name: str, tensors: dict[str, list[float]]) -> Any:
    """Moves each list of floats into `tensors`, and all the single ones into one more."""
    if isinstance(value, dict):
        # A nested `id` that is a number is a token or a label; one that is a string is made up for the request.
        kept = (key for key in value if key not in _VOLATILE and not (key == "id" and isinstance(value[key], str)))
        return {key: _without_floats(value[key], f"{name}.{key}".lstrip("."), tensors) for key in sorted(kept)}
    if isinstance(value, list) and {type(each) for each in value} not in ({float}, {float, int}):
        return [_without_floats(each, f"{name}.{index}".lstrip("."), tensors) for index, each in enumerate(value)]
    if isinstance(value, list):
        tensors[name or "numbers"] = value
    elif isinstance(value, float):
        tensors.setdefault("single numbers", []).append(value)
    return "…" if isinstance(value, list | float) else value


def _save(rest: Any, tensors: dict[str, list[float]], name: str, stem: Path) -> Iterator[Media]:
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(rest))
    yield Media(name, "data", path)
    for number, (place, values) in enumerate(tensors.items(), 1):
        path = stem.with_name(f"{stem.name}-{number}.npy")
        numpy.save(path, numpy.array(values, dtype=float))
        yield Media(place, "tensor", path)
