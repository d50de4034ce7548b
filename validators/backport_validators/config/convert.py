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
Percentage = str | float


def decode_text(content: bytes) -> str:
    """Decodes a file as editors on any system save it. Raises ValueError if it is not text."""
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")


def as_table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise RefusedError(f"{place} must be a table.", hint="Write its name in single brackets, with its keys below.")
    return value


def convert(table: dict[str, Any], shape: type[S], place: str, *other_keys: str) -> S:
    """Returns the table as a `shape`, or refuses it and names its `place`. `other_keys` are left to the caller."""
    try:
        return msgspec.convert(_normalise(table, inspect.type_info(shape), place, other_keys), shape)
    except msgspec.ValidationError as error:
        problem = str(error)
        for word, ours in _TYPE_WORDS.items():
            problem = problem.replace(word, ours)
        hint = _list_keys([*shape.__struct_encode_fields__, *other_keys])
        raise RefusedError(f"{place}: {problem}.", hint=hint) from error


def _normalise(value: Any, expected: inspect.Type, place: str, other_keys: tuple[str, ...] = ()) -> Any:
    """Returns the value with `-` for `_` in our keys, and with text for numbers in variables. Refuses unknown keys."""
    options = expected.types if isinstance(expected, inspect.UnionType) else (expected,)
    shape = next((option for option in options if isinstance(option, inspect.StructType)), None)
    if shape is None or not isinstance(value, dict):
        return value
    fields = {field.encode_name: field.type for field in shape.fields}
    known, normal = [*fields, *other_keys], {}
    for written, item in value.items():
        key = written.replace("_", "-")
        if key in ("env", "headers") and isinstance(item, dict):
            item = {name: str(setting) if type(setting) is int else setting for name, setting in item.items()}
            _require_settable(item, f"{place}, `{key}`")
        if key in normal:
            raise RefusedError(f"{place}: `{key}` is given twice, with '-' and with '_'.", hint="Keep one of them.")
        if key in fields:
            normal[key] = _normalise(item, fields[key], f"{place}, `{key}`")
        elif key not in other_keys:
            hint = did_you_mean(key, known) + _list_keys(known)
            raise RefusedError(f"{place}: there is no key '{written}'.", hint=hint)
    return normal


def require_pattern(pattern: str, key: str, groups: int = 0) -> None:
    """Raises ValueError unless the setting `key` is a regular expression with at least this many groups."""
    try:
        found = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"{key} is not a regular expression: {error}") from error
    if found < groups:
        raise ValueError(f"{key} needs {'a group' if groups == 1 else f'{groups} groups'} in parentheses")


def _require_settable(table: dict[str, Any], place: str) -> None:
    for name, value in table.items():
        if not re.fullmatch(r"[^=\0\s]+", name) or "\0" in str(value):
            hint = "Take '=' and spaces out of its name, and NUL out of its value."
            raise RefusedError(f"{place}: {name!r} cannot be set.", hint=hint)


def _list_keys(known: list[str]) -> str:
    return f"The keys here are: {', '.join(sorted(known))}."


def fraction(percentage: Percentage, key: str = "it") -> float:
    """Turns "1%" into 0.01. A bare number is refused, because 1 could mean 1% or 100%."""
    if not (written := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?%", str(percentage))):
        raise ValueError(f"{key} is {percentage!r}, but must be a percentage such as '1%'")
    return float(written[1]) / 100
