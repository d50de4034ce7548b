"""What checks share in a run: models on disk, and running servers and pipelines."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from backport_evidence.model.run import Outcome
from backport_validators.services.base import Service
from backport_validators.services.huggingface import Fetched, Model
from backport_validators.services.messages import ServiceError
from backport_validators.services.specs import PipelineSpec, ServerSpec, ServiceSpec
from backport_validators.system.durations import seconds
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.workspace import Workspace


class ServicePool:
    """Targets go by names such as "server edit". `places` are where the configuration's paths are looked for."""

    def __init__(self, specs: Mapping[str, ServiceSpec], models: Mapping[str, Fetched], places: list[Path]) -> None:
        self._specs = specs
        self._models = models
        self.places = places
        self.located: set[str] = set()  # the paths that checks asked for, as configured
        self._running: dict[str, Service] = {}
        self._failures: dict[str, ServiceError] = {}
        self._stack = ExitStack()

    def model_path(self, model: Model) -> Path:
        return self._models[repr(model)].path

    def locate(self, path: str, *, folder: bool = False) -> Path:
        """Both sides get the same file."""
        self.located.add(path)
        expanded = os.path.expanduser(os.path.expandvars(path))
        for place in self.places:
            if (place / expanded).is_dir() if folder else (place / expanded).is_file():
                return place / expanded
        raise ServiceError(
            Outcome.NOT_RUN, f"The {'folder' if folder else 'file'} {path} is neither in the checkout nor on head."
        )

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Targets start when they are first asked for, and all end with this."""
        try:
            with self._stack:
                yield
        finally:
            self._running.clear()
            self._failures.clear()

    def get(self, name: str, workspace: Workspace, executor: Executor) -> Service:
        """One that crashed or hung is started again, so that the next check is not blamed for it."""
        if name in self._failures:
            raise self._failures[name]
        if name in self._running and self._running[name].launch.process.running():
            return self._running[name]
        if dead := self._running.pop(name, None):
            dead.stop()
        executor.progress.started(name, workspace.side)
        if not self._running:
            workspace.start_clean()
        taken = sum(self.gpus_of(other) or 0 for other in self._running)
        target = self._create(name, workspace, executor, taken, {})
        self._stack.callback(target.stop)
        try:
            target.start(seconds(self._specs[name].ready_timeout))
        except ServiceError as error:
            self._failures[name] = error
            raise
        self._running[name] = target
        return target

    @contextmanager
    def start_fresh(
        self, name: str, workspace: Workspace, executor: Executor, taken: int, env: Mapping[str, str]
    ) -> Iterator[Service]:
        """One that no other check shares, on the devices after the first `taken`."""
        target = self._create(name, workspace, executor, taken, env)
        try:
            target.start(seconds(self._specs[name].ready_timeout))
            yield target
        finally:
            target.stop()

    def gpus_of(self, name: str) -> int | None:
        return self._specs[name].gpus

    def _create(
        self, name: str, workspace: Workspace, executor: Executor, taken: int, env: Mapping[str, str]
    ) -> Service:
        from backport_validators.services.pipeline import Pipeline
        from backport_validators.services.server import Server

        spec = self._specs[name]
        # A log line that waits in a buffer would be counted to the wrong request.
        env = {"PYTHONUNBUFFERED": "1", **env, **spec.env, **workspace.project.hardware.hand_out(spec.gpus, taken)}
        if isinstance(spec, ServerSpec):
            return Server(name, spec, workspace, executor, env)
        assert isinstance(spec, PipelineSpec)
        return Pipeline(name, spec, workspace, executor, env, self.model_path(spec.model) if spec.model else None)
