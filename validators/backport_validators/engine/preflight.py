"""Finds out, before anything starts, which checks lack their hardware, a library or a model."""

import re
import shlex
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.text import count
from backport_validators.api.check import Check
from backport_validators.config.parser import MODEL_PLACEHOLDER, Config
from backport_validators.services.huggingface import Fetched, MissingError, Model, fetch
from backport_validators.services.specs import PipelineSpec
from backport_validators.workspace.executor import Progress

T = TypeVar("T")


class Readiness(NamedTuple):
    obstacle: str = ""
    pending_on: str = ""  # the hardware that would run it
    models: tuple[str, ...] = ()  # with their exact revisions


class Preflight:
    def __init__(self, config: Config, variables: Mapping[str, str], places: list[Path], progress: Progress) -> None:
        self.fetched: dict[str, Fetched] = {}
        self._config = config
        self._places = places
        self._variables = variables
        self._progress = progress
        self._missing: dict[str, str] = {}

    def readiness(self, name: str) -> Readiness:
        check = self._config.checks[name]
        if pending_on := self._lacking_hardware(check, self._config.gpus_of(name)):
            return Readiness(f"It needs {pending_on}, which this machine lacks.", pending_on)
        models = self._models(check)
        libraries = [*check.libraries, *(["huggingface_hub"] if models else [])]
        if lacking := [library for library in libraries if find_spec(library) is None]:
            return Readiness(f"It needs {', '.join(lacking)} beside backport. Install backport with its `ml` extra.")
        for model in models:
            if repr(model) not in (*self.fetched, *self._missing):
                self._fetch(model)
        if reasons := [self._missing[repr(model)] for model in models if repr(model) in self._missing]:
            return Readiness(" ".join(reasons))
        return Readiness(models=tuple(f"{model.label}@{self.fetched[repr(model)].commit}" for model in models))

    def expand(self, value: T, *, quoted: bool = False) -> T:
        """Puts the path of each model that was fetched in the place of its `{model.NAME}`."""
        copy: Any = value
        if isinstance(value, str):
            copy = MODEL_PLACEHOLDER.sub(lambda match: self._path(match, quoted), value)
        elif isinstance(value, dict):
            copy = {key: self.expand(item) for key, item in value.items()}
        elif isinstance(value, list | tuple):
            copy = type(value)(map(self.expand, value))
        elif isinstance(value, Struct):
            fields = {name: self.expand(getattr(value, name), quoted=name == "run") for name in value.__struct_fields__}
            copy = replace(value, **fields)
        return copy  # type: ignore[no-any-return]

    def _path(self, match: re.Match[str], quoted: bool) -> str:
        fetched = self.fetched.get(repr(self._config.models[match[1]]))
        if fetched is None:
            return match[0]
        return shlex.quote(str(fetched.path)) if quoted else str(fetched.path)

    def _lacking_hardware(self, check: Check, gpus: int) -> str:
        platforms, hardware = check.platforms, self._config.hardware
        if (not platforms or hardware.platform in platforms) and gpus <= len(hardware.ids):
            return ""
        kinds = " or ".join(platforms)
        if gpus and kinds:
            return f"{count(gpus, 'GPU')} ({kinds})"
        return count(gpus, "GPU") if gpus else kinds

    def _models(self, check: Check) -> list[Model]:
        specs = [self._config.services[name] for name in check.services]
        named = dict.fromkeys(MODEL_PLACEHOLDER.findall(repr([check, *specs])))
        loaded = [spec.model for spec in specs if isinstance(spec, PipelineSpec) and spec.model]
        return [*check.models(self._places), *loaded, *(self._config.models[name] for name in named)]

    def _fetch(self, model: Model) -> None:
        self._progress.announce(f"fetching {model.label}")
        try:
            self.fetched[repr(model)] = fetch(model, self._variables)
        except MissingError as error:
            self._missing[repr(model)] = str(error)
