"""The [server.NAME] and [pipeline.NAME] tables."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from backport_validators.services.huggingface import Model, require_pinned
from backport_validators.system.durations import Duration, seconds

GpuCount = Annotated[int, Meta(ge=0)]


class ServiceSpec(Struct, kw_only=True, frozen=True, rename="kebab"):
    gpus: GpuCount | None = None
    env: dict[str, str] = {}
    ready_timeout: Duration = "10m"

    def __post_init__(self) -> None:
        seconds(self.ready_timeout, "ready-timeout")


class ServerSpec(ServiceSpec, frozen=True):
    run: str
    ready: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ready is not None and not self.ready.startswith("/"):
            raise ValueError("ready must be a path, such as '/health'")


class PipelineSpec(ServiceSpec, frozen=True):
    factory: str | None = None
    repo: str | None = None
    revision: str | None = None
    include: tuple[str, ...] = ("*",)
    arguments: dict[str, Any] = {}
    device: str | None = None
    inputs: dict[str, Any] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.factory is None) == (self.repo is None):
            raise ValueError("it needs either `factory` or `repo`")
        if self.factory is None:
            require_pinned(self.revision)
        elif not re.fullmatch(r"[\w.]+:[\w.]+", self.factory):
            raise ValueError("factory must be written as 'module:function'")

    @property
    def model(self) -> Model | None:
        return Model(self.repo, self.revision, include=(*self.include, "model_index.json")) if self.repo else None
