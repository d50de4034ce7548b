"""Turns a table of the configuration into a typed value, and says where it is wrong."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from backport_evidence.errors import RefusedError, did_you_mean

_TYPE_WORDS = {
    " - at `$.": " for `",
    " | null": "",
    "`str": "`string",
    "`object": "`table",
    "Object missing required field": "it needs the key",
    "Invalid enum value": "it cannot be",
}
S = TypeVar("S", bound=msgspec.Struct)


def saved_text(content: bytes) -> str:
    """A file as editors on any system save it. Raises ValueError if it is not text."""
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def as_table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise RefusedError(f"{place} must be a table.", hint="Write its name in single brackets, with its keys below.")
    return value


def convert(table: dict[str, Any], shape: type[S], place: str, *other_keys: str) -> S:
    """`other_keys` are valid here too, and are the caller's to read."""
    try:
        return msgspec.convert(_normal(table, inspect.type_info(shape), place, other_keys), shape)
    except msgspec.ValidationError as error:
        problem = str(error)
        for word, ours in _TYPE_WORDS.items():
            problem = problem.replace(word, ours)
        raise RefusedError(
            f"{place}: {problem}.", hint=_keys([*shape.__struct_encode_fields__, *other_keys])
        ) from error


def _normal(value: Any, expected: inspect.Type, place: str, other_keys: tuple[str, ...] = ()) -> Any:
    """Accepts `_` for `-` in our keys, and numbers as the values of variables."""
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    shape = next((each for each in options if isinstance(each, inspect.StructType)), None)
    if shape is None or not isinstance(value, dict):
        return value
    fields = {field.encode_name: field.type for field in shape.fields}
    normal = {}
    for written, each in value.items():
        key = written.replace("_", "-")
        if key in ("env", "headers") and isinstance(each, dict):
            each = {name: str(setting) if type(setting) is int else setting for name, setting in each.items()}
            _require_settable(each, f"{place}, `{key}`")
        if key in normal:
            raise RefusedError(f"{place}: `{key}` is given twice, with '-' and with '_'.", hint="Keep one of them.")
        if key in fields:
            normal[key] = _normal(each, fields[key], f"{place}, `{key}`")
        elif key not in other_keys:
            known = [*fields, *other_keys]
            raise RefusedError(f"{place}: there is no key '{written}'.", hint=did_you_mean(key, known) + _keys(known))
    return normal


def _require_settable(table: dict[str, Any], place: str) -> None:
    for name, value in table.items():
        if not re.fullmatch(r"[^=\0\s]+", name) or "\0" in str(value):
            raise RefusedError(
                f"{place}: {name!r} cannot be set.",
                hint="Take '=' and spaces out of its name, and NUL out of its value.",
            )


def _keys(known: list[str]) -> str:
    return f"The keys here are: {', '.join(sorted(known))}."
