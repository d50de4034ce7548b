"""The [server.NAME] and [pipeline.NAME] tables."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from backport_validators.services.huggingface import Model, require_pinned
from backport_validators.system.durations import Duration, seconds

GpuCount = Annotated[int, Meta(ge=0)]


class ServiceSpec(Struct, kw_only=True, frozen=True, rename="kebab"):
    """These keys hold for both servers and pipelines."""

    gpus: GpuCount | None = None  #: It needs this many GPUs, and sees only those. By default it sees all.
    env: dict[str, str] = {}  #: These environment variables are set for it.
    ready_timeout: Duration = "10m"  #: It may take this long to start.

    def __post_init__(self) -> None:
        seconds(self.ready_timeout, "ready-timeout")


class ServerSpec(ServiceSpec, frozen=True):
    """A `[server.NAME]` table says how to start a server of the project, for checks to send requests to."""

    run: str  #: This shell command starts it. `{port}` and `$PORT` are a free port, which it must serve on 127.0.0.1.
    ready: str | None = None  #: This path answers 2xx once it is ready. By default it is ready when the port is open.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ready is not None and not self.ready.startswith("/"):
            raise ValueError("ready must be a path, such as '/health'")


class PipelineSpec(ServiceSpec, frozen=True):
    """A `[pipeline.NAME]` table says how to load a model in the project's interpreter, for checks to call."""

    factory: str | None = None  #: This `module:function` returns something to call, whose parts are its attributes.
    repo: str | None = None  #: Instead of `factory`, this names a diffusers pipeline on the Hub.
    revision: str | None = None  #: This commit or tag pins `repo`, which needs one.
    include: tuple[str, ...] = ("*",)  #: Only the files of `repo` that match these patterns are fetched.
    arguments: dict[str, Any] = {}  #: These keyword arguments go to the factory, or to `from_pretrained`.
    device: str | None = None  #: It is moved here after loading. By default a `repo` goes to the accelerator, if any.
    #: These keyword arguments go to each call. A value may be `{ image = "file or 64x64" }`, `{ tensor = [1, 2] }` or
    #: `{ randn = [1, 3] }`.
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
