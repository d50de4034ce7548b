"""Loads a pipeline, then calls it as often as it is told to. Orders and answers are lines of JSON on a socket.

usage: pipeline_worker.py SOCKET_DESCRIPTOR SOURCE_JSON
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import importlib
import inspect
import json
import os
import random
import socket
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

# Its neighbour, since this file runs as a script.
hooks: Any = importlib.import_module("backport_torch_hooks")
recorder: Any = importlib.import_module("backport_module_recorder")
_DEEPEST = 6
_PLAIN = (str, int, float, bool, type(None))


def load(factory: str | None, model: str | None, arguments: dict[str, Any], device: str | None) -> Any:
    if factory:
        module, _, name = factory.partition(":")
        function: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        pipeline = function(**arguments)
    else:
        import torch
        from diffusers import DiffusionPipeline

        types = {key: getattr(torch, value) for key, value in arguments.items() if key.endswith("dtype")}
        pipeline = DiffusionPipeline.from_pretrained(model, **{**arguments, **types})
        device = device or hooks.accelerator()
    if not callable(pipeline):
        raise TypeError(f"{factory} returned a {type(pipeline).__name__}, which cannot be called")
    if device:
        pipeline.to(device)
    return pipeline


def with_seed(pipeline: Any, inputs: dict[str, Any], seed: int) -> dict[str, Any]:
    import numpy
    import torch

    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    torch.manual_seed(seed)
    try:
        parameters = set(inspect.signature(getattr(pipeline, "forward", pipeline)).parameters)
    except (TypeError, ValueError):
        parameters = set()
    if "seed" in parameters:
        return {"seed": seed, **inputs}
    return {"generator": torch.Generator().manual_seed(seed), **inputs} if "generator" in parameters else inputs


def build_input(value: Any, pipeline: Any) -> Any:
    """Builds the images and tensors that an input describes, since JSON cannot hold them."""
    import torch

    if isinstance(value, list):
        return [build_input(item, pipeline) for item in value]
    if not isinstance(value, dict):
        return value
    if list(value) == ["image"]:
        from PIL import Image

        return Image.open(value["image"]).convert("RGB")
    if set(value) - {"device"} in ({"tensor"}, {"randn"}):
        own = next(pipeline.parameters(), None) if isinstance(pipeline, torch.nn.Module) else None
        if "tensor" in value:
            tensor = torch.tensor(value["tensor"])
        else:
            tensor = torch.randn(value["randn"], generator=torch.Generator().manual_seed(0))
        return tensor.to(value.get("device", "cpu" if own is None else own.device))
    return {key: build_input(item, pipeline) for key, item in value.items()}


def leaves(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yields the parts of a result that hold its data, each with its dotted path."""
    import numpy
    import torch

    parts: list[tuple[Any, Any]] | None = None
    if isinstance(value, (torch.Tensor, torch.nn.Module, enum.Enum)) or is_image(value) or depth > _DEEPEST:
        pass
    elif isinstance(value, Mapping):
        parts = list(value.items())
    elif dataclasses.is_dataclass(value):
        parts = [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    elif isinstance(value, (list, tuple)) and not all(isinstance(item, _PLAIN) for item in value):
        if "frames" in name and all(is_image(frame) and frame.size == value[0].size for frame in value):
            value = numpy.stack([frame.convert("RGB") for frame in value])
        else:
            parts = list(enumerate(value))
    elif hasattr(value, "__dict__") and not callable(value):
        parts = [(key, part) for key, part in vars(value).items() if not key.startswith("_")] or None
    if parts is None:
        yield name or "result", value
    for key, part in parts or ():
        if part is not None:
            yield from leaves(part, f"{name}.{key}".lstrip("."), depth + 1)


def is_image(value: Any) -> bool:
    return hasattr(value, "getbands")


def save(value: Any, path: str) -> tuple[str, str, str] | None:
    """Saves one part and returns its kind, file and dtype, or None if it has no data that we can read."""
    import numpy
    import torch

    if is_image(value) and value.mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
        value.save(f"{path}.png")
        return "image", f"{path}.png", ""
    dtype = str(getattr(value, "dtype", "")).replace("torch.", "")
    if isinstance(value, torch.Tensor) and not value.is_meta:
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    floats = isinstance(value, (list, tuple)) and {type(item) for item in value} in ({float}, {float, int})
    if floats or is_image(value) or isinstance(value, (numpy.ndarray, numpy.generic, float)):
        array = numpy.asarray(value)
        if array.dtype.kind in "biufc":
            numpy.save(f"{path}.npy", array)
            return "tensor", f"{path}.npy", dtype
        value = array.tolist()
    # A result may be the file that it was written to.
    if isinstance(value, (str, os.PathLike)) and os.path.isfile(value):
        value = Path(value).read_bytes()
    if isinstance(value, (bytes, bytearray)):
        Path(path).write_bytes(value)
        return "bytes", path, ""
    if isinstance(value, (*_PLAIN, list, tuple, enum.Enum)) and value is not None:
        Path(f"{path}.json").write_text(json.dumps(value, default=str))
        return "data", f"{path}.json", ""
    return None


def call(pipeline: Any, order: dict[str, Any]) -> dict[str, Any]:
    import torch

    inputs = {key: build_input(value, pipeline) for key, value in order["inputs"].items()}
    inputs = with_seed(pipeline, inputs, order.get("seed", 0))
    answer: dict[str, Any] = {"measured": {}}
    timed = "timed" in order
    try:
        hooks.require_device(order.get("needs", "cpu"))
        with torch.no_grad(), hooks.watch_memory(answer), contextlib.ExitStack() as stack:
            if timed:
                stack.enter_context(hooks.watch_time(pipeline, answer["measured"], order["timed"], order["profiled"]))
            result = pipeline(**inputs)
            if timed and inspect.isgenerator(result):  # Its work is still to be done.
                result = list(result)
    except hooks.UnavailableError as error:
        return {"unavailable": str(error)}
    except Exception as error:
        # A ValueError is to a pipeline what a 400 is to a server.
        answer.update(error=type(error).__name__, message=str(error), blames_input=isinstance(error, ValueError))
        answer["traceback"] = "".join(traceback.format_exception(type(error), error, error.__traceback__, limit=-6))
        return answer
    answer.update(outputs=[], unseen=[])
    if timed:
        return {**answer, "document": {name: leaf for name, leaf in leaves(result) if isinstance(leaf, (int, float))}}
    for number, (name, value) in enumerate(leaves(result), 1):
        saved = None
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # Such as a sparse tensor.
            saved = save(value, f"{order['stem']}-{number}")
        if saved:
            answer["outputs"].append([name, *saved])
        else:
            answer["unseen"].append(f"{name}, a {type(value).__name__}")
    return answer


def main(descriptor: str, source: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    pipeline = load(**json.loads(source))
    recorder.pipeline = pipeline
    channel.sendall(b"{}\n")
    for line in channel.makefile("rb"):
        answer = call(pipeline, json.loads(line))
        sys.stdout.flush()
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
