"""Loads a pipeline, then calls it as often as it is told to. Orders and answers are lines of JSON on a socket.

usage: pipeline_worker.py SOCKET_DESCRIPTOR SOURCE_JSON
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
import inspect
import json
import random
import socket
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any

# Its neighbour, since this file runs as a script.
hooks: Any = importlib.import_module("backport_torch_hooks")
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


def seeded(pipeline: Any, inputs: dict[str, Any], seed: int) -> dict[str, Any]:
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


def made(value: Any, pipeline: Any) -> Any:
    """Builds the inputs that JSON cannot hold."""
    import torch

    if isinstance(value, list):
        return [made(each, pipeline) for each in value]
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
    return {key: made(each, pipeline) for key, each in value.items()}


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        parts = [(key, each) for key, each in value.items() if each is not None]
    elif isinstance(value, (list, tuple)) and not all(isinstance(each, _PLAIN) for each in value):
        if "frames" in name and all(hasattr(each, "getbands") for each in value):
            import numpy

            yield name, numpy.stack(value)
            return
        parts = list(enumerate(value))
    else:
        yield name or "result", value
        return
    for key, each in parts:
        yield from leaves(each, f"{name}.{key}".lstrip("."))


def save(result: Any, stem: str) -> Iterator[tuple[str, str, str, str]]:
    """Yields the name, kind, path and type of each part. Objects that hold no data of their own are left out."""
    import numpy
    import torch

    for number, (name, value) in enumerate(leaves(result, ""), 1):
        path = f"{stem}-{number}"
        if hasattr(value, "getbands"):
            value.save(f"{path}.png")
            yield name, "image", f"{path}.png", ""
        elif isinstance(value, (torch.Tensor, numpy.ndarray, numpy.generic, float)):
            dtype = str(getattr(value, "dtype", "")).replace("torch.", "")
            if isinstance(value, torch.Tensor):
                if value.is_meta:
                    continue
                value = value.detach().cpu()
                value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
            numpy.save(f"{path}.npy", value, allow_pickle=False)
            yield name, "tensor", f"{path}.npy", dtype
        elif isinstance(value, (*_PLAIN, list, tuple)) and value is not None:
            with open(f"{path}.json", "w") as file:
                json.dump(value, file)
            yield name, "data", f"{path}.json", ""


def call(pipeline: Any, order: dict[str, Any]) -> dict[str, Any]:
    import torch

    inputs = seeded(
        pipeline, {key: made(each, pipeline) for key, each in order["inputs"].items()}, order.get("seed", 0)
    )
    answer: dict[str, Any] = {"measured": {}}
    watch = getattr(hooks, f"watch_{order['watch']}") if "watch" in order else None
    try:
        with contextlib.ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            stack.enter_context(hooks.watch_memory(answer))
            if watch:
                stack.enter_context(watch(pipeline, answer["measured"], **order["settings"]))
            result = pipeline(**inputs)
    except hooks.UnavailableError as error:
        return {"unavailable": str(error)}
    except Exception as error:
        # A ValueError is to a pipeline what a 400 is to a server.
        answer.update(error=type(error).__name__, message=str(error), blames_input=isinstance(error, ValueError))
        answer["traceback"] = "".join(traceback.format_exception(type(error), error, error.__traceback__, limit=-6))
        return answer
    answer["outputs"] = list(save(result, order["stem"]))
    return answer


def main(descriptor: str, source: str) -> None:
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    pipeline = load(**json.loads(source))
    channel.sendall(b"{}\n")
    for line in channel.makefile("rb"):
        answer = call(pipeline, json.loads(line))
        sys.stdout.flush()
        channel.sendall(json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
