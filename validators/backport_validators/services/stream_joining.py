"""Joins the events of a stream into one document, which does not depend on how the server cut it into chunks."""

import base64
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from backport_evidence.verdicts.replies.json_values import GENERATED_TEXT
from backport_validators.media.files import join_sound
from backport_validators.services.streams import Event

_PLACES = ("output_index", "content_index", "partial_image_index")  # They tell apart the events of one name.
_LAST_COUNTS = re.compile(r"^id$|(?:^|\.)(?:usage|timings|metrics|created|created_at|timestamp)(?:\.|$)")
_SOUND = re.compile(r"(?:^|[._])audio(?:\.data|\.delta\.(?:delta|data)|\.choices\.delta\.content)?$")
_ABOUT_THE_CHUNK = ("sequence_number", "obfuscation")


def join_events(events: Sequence[Event]) -> Any:
    """Returns the whole reply. Events with a name are joined under it, as in `speech.audio.delta.audio`."""
    return _join("", [_placed(event) for event in events if event.data != ""])


def _placed(event: Event) -> dict[str, Any]:
    data = event.data if isinstance(event.data, dict) else {"text": event.data}
    if event.name:
        keys = [*event.name.split("."), *(str(data[key]) for key in ("index", *_PLACES) if key in data)]
    else:  # A chat stream may carry sound and pictures in the same field as its text.
        keys = [data["modality"]] if data.get("modality") in ("audio", "image") else []
    for key in reversed(keys):
        data = {key: data}
    return data


def _join(path: str, pieces: list[Any]) -> Any:
    """Joins all that the events have at one path, which is without the indexes of lists."""
    pieces = [piece for piece in pieces if piece is not None]
    kinds, key = set(map(type, pieces)), path.rpartition(".")[2]
    if not pieces:
        return None
    if kinds == {dict}:
        names = dict.fromkeys(name for piece in pieces for name in piece if name not in _ABOUT_THE_CHUNK)
        return {name: _join(f"{path}.{name}".lstrip("."), [piece.get(name) for piece in pieces]) for name in names}
    if kinds == {bool} or _LAST_COUNTS.search(path):
        return pieces[-1]
    if kinds == {list}:
        return _join_lists(path, pieces)
    if kinds == {str} and _SOUND.search(re.sub(r"\.\d+", "", path)):
        return _join_sound(pieces)
    is_repeated = all(piece == pieces[0] for piece in pieces)
    if kinds == {str} and (key in GENERATED_TEXT or not is_repeated):
        return "".join(pieces)
    return pieces[0] if is_repeated else pieces


def _join_lists(path: str, pieces: list[list[Any]]) -> list[Any]:
    items = [item for piece in pieces for item in piece]
    is_indexed = all(isinstance(item, dict) and isinstance(item.get("index"), int) for item in items)
    if not (is_indexed or path.endswith("choices")):
        return items
    by_index = defaultdict(list)
    for piece in pieces:
        for position, item in enumerate(piece):
            by_index[item["index"] if is_indexed else position].append(item)
    return [_join(path, by_index[index]) for index in sorted(by_index)]


def _join_sound(pieces: list[str]) -> str:
    """Returns a data URL. Each piece is encoded by itself, so their texts cannot be joined."""
    try:
        sound = join_sound([base64.b64decode(piece, validate=True) for piece in pieces])
    except ValueError:
        return "".join(pieces)
    return f"data:audio/pcm;base64,{base64.b64encode(sound).decode()}"
