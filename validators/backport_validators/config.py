"""Parses the configuration, and says where it is wrong."""

import re
import tomllib
from importlib.metadata import entry_points
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

import msgspec

from backport_evidence.errors import RefusedError, did_you_mean
from backport_validators.check import Check
from backport_validators.settings import Settings

_CHECK_NAME = re.compile(r"[^\W_][\w.-]{0,63}")
_TYPE_WORDS = {"`str": "`string", "`object": "`table", "Object missing required field": "it needs the key"}
S = TypeVar("S", bound=msgspec.Struct)


class Config(NamedTuple):
    settings: Settings
    checks: dict[str, Check]


def read_table(content: bytes, name: str, origin: str) -> dict[str, Any] | None:
    """Our table in a file, or None for a pyproject.toml that has none."""
    if name == "pyproject.toml" and b"backport" not in content:
        return None
    try:
        document = tomllib.loads(content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except ValueError as error:
        raise RefusedError(f"{origin} is not valid TOML: {error}", hint="Correct it, and save it as UTF-8.") from error
    tool = document.get("tool")
    if isinstance(tool, dict) and "backport" in tool:
        return _table(tool["backport"], f"{origin}, [tool.backport]")
    return None if name == "pyproject.toml" else document


def parse_config(table: dict[str, Any], origin: str) -> Config:
    settings = _convert({key: value for key, value in table.items() if key != "check"}, Settings, origin, "check")
    for path in (*settings.files, *settings.source):
        if PurePosixPath(path).is_absolute() or {"..", ".git"} & set(PurePosixPath(path).parts):
            raise RefusedError(
                f"{origin}: '{path}' is outside the project.", hint="Give a path from the project's root."
            )
    tables = _table(table.get("check", {}), f"{origin}, [check]") or {"tests": {"kind": "pytest"}}
    checks = {name: _parse_check(name, each, f"{origin}, [check.{name}]") for name, each in tables.items()}
    if "static" not in checks and not any(check.kind == "static" for check in checks.values()):
        checks = {"static": _parse_check("static", {}, origin)} | checks
    enabled = {name: check for name, check in checks.items() if check.enabled}
    if not enabled:
        raise RefusedError(f"{origin} switches every check off.", hint="Enable a check, or add one.")
    return Config(settings, enabled)


def _parse_check(name: str, value: object, place: str) -> Check:
    if not _CHECK_NAME.fullmatch(name):
        raise RefusedError(f"{place}: this cannot name a check.", hint="Use up to 64 letters, digits, '-', '_' or '.'.")
    table = ({"kind": "static"} if name == "static" else {}) | _table(value, place)
    kinds = {point.name: point for point in entry_points(group="backport.kinds")}
    kind = table.get("kind")
    if not isinstance(kind, str) or kind not in kinds:
        problem = "it needs the key `kind`" if kind is None else f"there is no kind '{kind}'"
        hint = f"{did_you_mean(str(kind), kinds)}The kinds are: {', '.join(sorted(kinds))}."
        raise RefusedError(f"{place}: {problem}.", hint=hint)
    shape: type[Check] = kinds[kind].load()
    return _convert(table, shape, place)


def _convert(table: dict[str, Any], shape: type[S], place: str, *other_keys: str) -> S:
    known = [*shape.__struct_encode_fields__, *other_keys]
    normal = {key.replace("_", "-"): value for key, value in table.items()}
    keys = f"The keys here are: {', '.join(sorted(known))}."
    for key in normal:
        if key not in known:
            raise RefusedError(f"{place}: there is no key '{key}'.", hint=did_you_mean(key, known) + keys)
    if isinstance(normal.get("env"), dict):
        normal["env"] = {name: str(each) if type(each) is int else each for name, each in normal["env"].items()}
    try:
        return msgspec.convert(normal, shape)
    except msgspec.ValidationError as error:
        problem = str(error).replace(" - at `$.", " for `").replace(" | null", "")
        for word, ours in _TYPE_WORDS.items():
            problem = problem.replace(word, ours)
        raise RefusedError(f"{place}: {problem}.", hint=keys) from error


def _table(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise RefusedError(f"{place} must be a table.", hint="Write each check as [check.NAME], with its keys below.")
    return value
