"""Parses the configuration, and says where it is wrong."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from functools import partial
from importlib.metadata import entry_points
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar, get_args

from msgspec import Struct

from backport_evidence.errors import RefusedError, did_you_mean
from backport_validators.api.check import Check
from backport_validators.config.convert import as_table, convert
from backport_validators.services.huggingface import Model, require_pinned
from backport_validators.services.specs import PipelineSpec, ServerSpec, ServiceSpec
from backport_validators.system.hardware import Hardware, Platform, detect_hardware
from backport_validators.workspace.settings import Settings

MODEL_PLACEHOLDER = re.compile(r"\{model\.([\w.-]+)\}")
_NAME = re.compile(r"[^\W_][\w.-]{0,63}")
_SERVICE_SECTIONS: dict[str, type[ServiceSpec]] = {"server": ServerSpec, "pipeline": PipelineSpec}
T = TypeVar("T")


class Config(NamedTuple):
    """The configuration as it holds on `hardware`. Services go by names such as "server edit"."""

    settings: Settings
    hardware: Hardware
    checks: dict[str, Check]
    services: dict[str, ServiceSpec]
    models: dict[str, Model]
    platforms: tuple[Platform, ...]  # that the evidence must cover
    required_coverage: float | None  # as in a Run
    names_compatibility: bool  # whether it has a table for that check

    def with_implied(self, only: Collection[str]) -> Collection[str]:
        """Adds the default `compatibility` to the first check, so that jobs which name all the others are complete."""
        is_implied = not self.names_compatibility and next(iter(self.checks)) in only
        return [*only, "compatibility"] if is_implied else only

    def gpus_of(self, name: str) -> int:
        """Returns the most GPUs that any one process of a check needs."""
        check = self.checks[name]
        return max([check.gpus or 0, *(self.services[service].gpus or 0 for service in check.services)])

    def variables(self) -> Iterator[tuple[str, str]]:
        tables: list[Settings | Check | ServiceSpec] = [self.settings, *self.checks.values(), *self.services.values()]
        for table in tables:
            yield from table.env.items()


class EvidenceSettings(Struct, rename="kebab"):  # Apart from Settings, because they are no part of a fingerprint.
    """These top-level keys say how much evidence a pass needs."""

    platforms: Platform | tuple[Platform, ...] = ()  #: The evidence must cover these, such as `["cpu", "cuda"]`.
    #: How much of each pull request's changed code must run in checks that pass: `"any"`, a share of its changed lines
    #: such as `"80%"`, or `"off"` to record nothing.
    diff_coverage: str = "any"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"any|off|(?:100|\d\d?(?:\.\d+)?) ?%", self.diff_coverage):
            raise ValueError(f"diff-coverage is {self.diff_coverage!r}, but must be 'any', 'off' or such as '80%'")

    @property
    def required_coverage(self) -> float | None:
        if self.diff_coverage == "off":
            return None
        return 0 if self.diff_coverage == "any" else float(self.diff_coverage.rstrip("% ")) / 100


def parse_config(table: dict[str, Any], origin: str, platform: Platform | None = None) -> Config:
    """Returns the configuration as it holds on this machine, or on some machine of `platform`."""
    evidence_keys = EvidenceSettings.__struct_encode_fields__
    settings = convert(table, Settings, origin, "check", "model", "github", *evidence_keys, *_SERVICE_SECTIONS)
    wanted = convert(
        {key: table[key] for key in table if key.replace("_", "-") in evidence_keys}, EvidenceSettings, origin
    )
    for path in (*settings.files, *settings.source, *settings.share):
        if PurePosixPath(path).is_absolute() or {"..", ".git"} & set(PurePosixPath(path).parts):
            hint = "Give a path from the project's root."
            raise RefusedError(f"{origin}: '{path}' is outside the project.", hint=hint)
    if not all(PurePosixPath(path).parts for path in settings.share):
        raise RefusedError(f"{origin}: `share` names the whole project.", hint='Name its parts, such as "data/".')
    hardware = Hardware(platform) if platform else detect_hardware(os.environ | settings.env)
    reader = _SectionReader(table, origin, hardware.platform)
    models = reader.section("model", _parse_model)
    services: dict[str, ServiceSpec] = {}
    for section, shape in _SERVICE_SECTIONS.items():
        parsed = reader.section(section, partial(_parse_service, shape))
        services |= {f"{section} {name}": spec for name, spec in parsed.items()}
    configured = reader.section("check", _parse_check)
    enabled = _enabled_checks(configured, origin)
    is_named = "compatibility" in configured or "compatibility" not in enabled
    platforms = (wanted.platforms,) if isinstance(wanted.platforms, str) else wanted.platforms
    return Config(settings, hardware, enabled, services, models, platforms, wanted.required_coverage, is_named)


def _enabled_checks(configured: dict[str, Check], origin: str) -> dict[str, Check]:
    """Adds the checks that run by default, and leaves out those that are switched off."""

    def default(name: str, kind: str, checks: dict[str, Check]) -> dict[str, Check]:
        is_there = name in checks or any(check.kind == kind for check in checks.values())
        return {} if is_there else {name: _parse_check(name, {"kind": kind}, origin)}

    checks = configured
    if all(check.kind == "compatibility" for check in configured.values()):
        checks = default("tests", "pytest", checks) | checks
    checks = default("static", "static", checks) | checks
    if not any(check.enabled for check in checks.values()):
        raise RefusedError(f"{origin} switches every check off.", hint="Enable a check, or add one.")
    # It comes last, so that the others keep their shards and their places in the JSON.
    checks |= default("compatibility", "compatibility", checks)
    return {name: check for name, check in checks.items() if check.enabled}


class _SectionReader:
    def __init__(self, table: dict[str, Any], origin: str, platform: Platform) -> None:
        self._names: dict[str, list[str]] = {"model": []}  # by section, for later sections to refer to
        self._table = table
        self._origin = origin
        self._platform = platform

    def section(self, section: str, parse: Callable[[str, dict[str, Any], str], T]) -> dict[str, T]:
        """Parses each [section.NAME] table, with every platform's overrides so that a mistake shows on any machine."""
        parsed = {}
        for name, value in as_table(self._table.get(section, {}), f"{self._origin}, [{section}]").items():
            place = f"{self._origin}, [{section}.{name}]"
            if not _NAME.fullmatch(name):
                hint = "Use up to 64 letters, digits, '-', '_' or '.'."
                raise RefusedError(f"{place}: this cannot name a {section}.", hint=hint)
            common = dict(as_table(value, place))
            overrides = as_table(common.pop("platform", {}), f"{place}, `platform`")
            parsed[name] = parse(name, self._with_known_names(common, place), place)
            for platform, override in overrides.items():
                _require_known(platform, get_args(Platform), "platform", place)
                there = f"{place.removesuffix(']')}.platform.{platform}]"
                merged = _merged(common, as_table(override, there))
                variant = parse(name, self._with_known_names(merged, there), there)
                if platform == self._platform:
                    parsed[name] = variant
        self._names[section] = list(parsed)
        return parsed

    def _with_known_names(self, table: dict[str, Any], place: str) -> dict[str, Any]:
        for name in MODEL_PLACEHOLDER.findall(repr(table)):
            _require_known(name, self._names["model"], "model", place)
        for section in _SERVICE_SECTIONS:
            if isinstance(table.get(section), str) and section in self._names:
                _require_known(table[section], self._names[section], section, place)
        return table


def _parse_model(name: str, table: dict[str, Any], place: str) -> Model:
    model = convert(table, Model, place, "platform")
    try:
        require_pinned(model.revision)
    except ValueError as error:
        raise RefusedError(f"{place}: {error}.", hint="The repository's page on the Hub lists its commits.") from error
    return model


def _parse_service(shape: type[ServiceSpec], name: str, table: dict[str, Any], place: str) -> ServiceSpec:
    return convert(table, shape, place, "platform")


def _parse_check(name: str, table: dict[str, Any], place: str) -> Check:
    table = ({"kind": name} if name in ("static", "compatibility") else {}) | table
    kinds = {point.name: point for point in entry_points(group="backport.kinds")}
    if "kind" not in table:
        raise RefusedError(f"{place}: it needs the key `kind`.", hint=f"The kinds are: {', '.join(sorted(kinds))}.")
    _require_known(str(table["kind"]), kinds, "kind", place)
    shape: type[Check] = kinds[table["kind"]].load()
    return convert(table, shape, place, "platform")


def _require_known(name: str, known: Collection[str], what: str, place: str) -> None:
    if name not in known:
        hint = f"The {what}s are: {', '.join(sorted(known))}." if known else f"Add a [{what}.{name}] table."
        raise RefusedError(f"{place}: there is no {what} '{name}'.", hint=did_you_mean(name, known) + hint)


def _merged(common: dict[str, Any], override: dict[str, Any]) -> dict[str, Any]:
    """Returns `common` with the override's values. Tables are joined key by key, and any other value is replaced."""
    merged = dict(common)
    for key, value in override.items():
        both = isinstance(value, dict) and isinstance(common.get(key), dict)
        merged[key] = _merged(common[key], value) if both else value
    return merged
