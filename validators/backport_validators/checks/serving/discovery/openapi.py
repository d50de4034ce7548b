"""Reads a server's OpenAPI description as a flat list of its routes and their fields."""

from collections.abc import Iterator
from typing import Any

from backport_evidence.verdicts.replies.openapi import Description, Field
from backport_validators.services.messages import look_up

_METHODS = ("get", "post", "put", "patch", "delete")
_DEPTH = 4


def read_description(document: Any) -> Description:
    """Returns it by route, such as "POST /v1/videos". It is empty if the document is no such description."""
    described = {}
    for path, operations in _table(_table(document).get("paths")).items():
        for method in _table(operations).keys() & _METHODS:
            described[f"{method.upper()} {path}"] = dict(_fields(document, _table(operations[method])))
    return described


def _fields(document: Any, operation: dict[str, Any]) -> Iterator[tuple[str, Field]]:
    for parameter in map(_table, _items(operation.get("parameters"))):
        default = _table(parameter.get("schema")).get("default")
        yield str(parameter.get("name")), Field(bool(parameter.get("required")), default)
    for prefix, body in ("", operation.get("requestBody")), ("reply.", look_up(operation, "responses.200")):
        for content in _table(_table(body).get("content")).values():
            yield from _properties(document, _table(content).get("schema"), prefix, _DEPTH)


def _properties(document: Any, schema: Any, prefix: str, depth: int) -> Iterator[tuple[str, Field]]:
    forms = list(_forms(document, schema, _DEPTH)) if depth else []
    objects = [form for form in forms if "properties" in form]
    for form in objects:
        for name, inner in _table(form["properties"]).items():
            required = all(name in _items(each.get("required")) for each in objects) and not prefix.startswith("reply.")
            yield prefix + name, Field(required, _table(inner).get("default"))
            yield from _properties(document, inner, f"{prefix}{name}.", depth - 1)


def _forms(document: Any, schema: Any, depth: int) -> Iterator[dict[str, Any]]:
    """Yields a schema, with what it refers to, its alternatives and its items."""
    schema = _table(schema)
    yield schema
    named = (
        look_up(document, schema["$ref"].lstrip("#").replace("/", ".")) if isinstance(schema.get("$ref"), str) else {}
    )
    alternatives = (each for key in ("anyOf", "oneOf", "allOf") for each in _items(schema.get(key)))
    for inner in (named, schema.get("items"), *alternatives) if depth else ():
        if _table(inner):
            yield from _forms(document, inner, depth - 1)


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
