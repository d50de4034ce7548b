"""A pipeline of the project, loaded once in a worker that runs in the project's interpreter."""

import hashlib
import json
import time
import zlib
from pathlib import Path
from typing import Any

from backport_evidence.model.run import Outcome
from backport_evidence.text import in_short, shorten
from backport_validators.media.files import Media, save_media, upload
from backport_validators.services.base import Call, Service
from backport_validators.services.messages import Reply, Request, ServiceError
from backport_validators.services.specs import PipelineSpec
from backport_validators.system.channel import Channel
from backport_validators.workspace.executor import Executor, Launch, Variables
from backport_validators.workspace.interpreter import INJECTED
from backport_validators.workspace.workspace import Workspace


class Pipeline(Service):
    def __init__(
        self, name: str, spec: PipelineSpec, workspace: Workspace, executor: Executor, env: Variables, path: Path | None
    ) -> None:
        self.name = name
        self._spec = spec
        self._peak_memory = self._latest_memory = 0
        self._channel = Channel()
        source = {"factory": spec.factory, "model": path, "arguments": spec.arguments, "device": spec.device}
        python, worker = workspace.project.interpreter.executable, INJECTED / "pipeline_worker.py"
        folder, shown = executor.new_folder(workspace), f"load {spec.factory or spec.repo}"
        with self._channel.far_end() as descriptor:
            command = [str(python), str(worker), str(descriptor), json.dumps(source, default=str)]
            self.launch = Launch(executor, workspace, command, folder, shown=shown, env=env, pass_fds=[descriptor])

    def start(self, timeout: float) -> None:
        self.wait_until_ready(lambda: self._channel.poll(self.launch.process) is not None, timeout)

    def send(self, request: Request, call: Call, **probe: Any) -> Reply:
        """Calls the pipeline. `probe` goes to the worker: a seed, or a device that its torch `needs`."""
        inputs = self._spec.inputs | request.fields
        asked = f"call {in_short(inputs)}" + (f", seed {probe['seed']}" if "seed" in probe else "")
        readable = {key: _with_images(value, call) for key, value in inputs.items()}
        order = {"inputs": readable, "stem": str(call.stem), **probe}
        if call.timed:
            order.update(timed=call.timed.components, profiled=call.timed.profiled)
        position, deadline = self.log_position, time.monotonic() + call.executor.timeout
        self._channel.send(order)
        while (answer := self._channel.poll(self.launch.process)) is None:
            if not self.launch.process.running():
                return self.reply_for_broken_connection(asked)
            if time.monotonic() > deadline:
                raise self.end_after_timeout(call.executor.timeout, asked)
        self._latest_memory = answer.get("memory", 0)
        self._peak_memory = max(self._peak_memory, self._latest_memory)
        if "unavailable" in answer:
            raise ServiceError(Outcome.UNAVAILABLE, answer["unavailable"])
        facts = {"log": self.log_since(position), "measured": answer.get("measured", {})}
        if "error" in answer:
            result = "rejected" if answer["blames_input"] else "error"
            summary = f"{asked}\n{answer['traceback']}"
            return Reply(result, answer["error"], summary, message=shorten(answer["message"], 600), **facts)  # type: ignore[arg-type]
        media = tuple(_as_media(name, kind, Path(path), dtype) for name, kind, path, dtype in answer["outputs"])
        summary = f"{asked}\n→ {', '.join(part.name for part in media)}"
        facts["document"] = answer.get("document")
        return Reply("accepted", "a result", summary, media=media, unseen=tuple(answer["unseen"]), **facts)

    @property
    def peak_memory(self) -> int | None:
        return self._peak_memory

    @property
    def device_memory(self) -> int | None:
        return self._latest_memory

    def stop(self) -> None:
        self._channel.close()
        super().stop()


def _as_media(name: str, kind: Any, path: Path, dtype: str) -> Media:
    """Wraps a file that the worker wrote. Bytes that are no known medium are compared by their digest."""
    if kind != "bytes":
        return Media(name, kind, path, dtype)
    content = path.read_bytes()
    path.unlink()
    if media := save_media(name, "", content, path):
        return media
    path.write_text(json.dumps(f"SHA-256 {hashlib.sha256(content).hexdigest()}"))
    return Media(name, "data", path)


def _with_images(value: Any, call: Call, index: int = 0) -> Any:
    """Turns each `{ image = ... }` into a file that the worker can open."""
    if isinstance(value, list):
        return [_with_images(item, call, position) for position, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if list(value) == ["image"] and isinstance(value["image"], str):
        name, content = upload(value["image"], index, call.locate)
        file = call.stem.with_name(f"{call.stem.name}-input-{zlib.crc32(content):08x}-{name}")
        file.write_bytes(content)
        return {"image": str(file)}
    return {key: _with_images(item, call) for key, item in value.items()}
