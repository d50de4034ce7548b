"""Holds what checks share in a run: models on disk, and running services."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from backport_evidence.model.run import Outcome
from backport_validators.services.base import Service
from backport_validators.services.huggingface import Fetched, Model
from backport_validators.services.messages import ServiceError
from backport_validators.services.observer import Observer
from backport_validators.services.specs import PipelineSpec, ServerSpec, ServiceSpec
from backport_validators.system.durations import seconds
from backport_validators.workspace.executor import Executor
from backport_validators.workspace.workspace import Workspace

_LONG_LIVED = {"BACKPORT_SERVICE": "1"}  # It tells the line recorder that one process serves many cases.
_log = logging.getLogger(__name__)


class ServicePool:
    """Services go by names such as "server edit". `places` are where the configuration's paths are looked for."""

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

    def spec_of(self, name: str) -> ServiceSpec:
        return self._specs[name]

    def locate(self, path: str, *, folder: bool = False) -> Path:
        """Finds a file or a folder that the configuration names. Both sides get the same one."""
        self.located.add(path)
        expanded = os.path.expanduser(os.path.expandvars(path))
        for place in self.places:
            if (place / expanded).is_dir() if folder else (place / expanded).is_file():
                return place / expanded
        message = f"The {'folder' if folder else 'file'} {path} is neither in the checkout nor on head."
        raise ServiceError(Outcome.NOT_RUN, message)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Ends, when it is left, all the services that `get` has started."""
        try:
            with self._stack:
                yield
        finally:
            self._running.clear()
            self._failures.clear()

    def get(self, name: str, workspace: Workspace, executor: Executor) -> Service:
        """Returns a running service. One that crashed or hung is restarted, so that the next check is not blamed."""
        executor.budget.require_time()
        if name in self._failures:
            raise self._failures[name]
        if name in self._running and self._running[name].launch.process.running():
            assert self._running[name].launch.process in workspace.services, "one side is served at a time"
            return self._running[name]
        if dead := self._running.pop(name, None):
            dead.stop()
        executor.progress.started(name, workspace.side)
        if not self._running:
            workspace.start_clean()
        observer = Observer(workspace.root.parent)
        try:
            fresh = self.start_fresh(
                name, workspace, executor, self._running.values(), observer.variables | _LONG_LIVED
            )
            self._running[name] = self._stack.enter_context(fresh)
        except ServiceError as error:
            self._failures[name] = error
            raise
        self._running[name].observer = observer
        workspace.services.append(self._running[name].launch.process)
        return self._running[name]

    @contextmanager
    def start_fresh(
        self,
        name: str,
        workspace: Workspace,
        executor: Executor,
        beside: Iterable[Service],
        env: Mapping[str, str],
        *,
        wait: bool = True,
    ) -> Iterator[Service]:
        """Runs a new instance of a service, if possible on other GPUs than those that run `beside` it.

        Without `wait` it is only launched, and the caller must `start` it.
        """
        from backport_validators.services.pipeline import Pipeline
        from backport_validators.services.server import Server

        spec, hardware = self._specs[name], workspace.project.hardware
        taken = [device for other in beside for device in other.devices]
        # A log line that waits in a buffer would be counted to the wrong request.
        env = {"PYTHONUNBUFFERED": "1", **env, **spec.env, **hardware.hand_out(spec.gpus, taken)}
        if isinstance(spec, ServerSpec):
            service: Service = Server(name, spec, workspace, executor, env)
        else:
            assert isinstance(spec, PipelineSpec)
            model = self.model_path(spec.model) if spec.model else None
            service = Pipeline(name, spec, workspace, executor, env, model)
        service.devices = hardware.choose(spec.gpus or 0, taken)
        _log.debug("starting %s on %s, with its log in %s", name, workspace.label, service.launch.process.log)
        try:
            if wait:
                service.start(seconds(spec.ready_timeout))
            yield service
        finally:
            service.stop()

    def gpus_of(self, name: str) -> int | None:
        return self._specs[name].gpus
