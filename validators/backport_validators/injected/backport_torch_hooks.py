"""Watches one call of a pipeline. torch is imported on use, so that the project's factory imports it first."""

from __future__ import annotations

import contextlib
import functools
import inspect
import statistics
import time
from collections.abc import Iterator, Mapping
from typing import Any

_TIMED_REPEATS = 5
# A VAE or a language model is seldom entered through `forward`.
_ENTRIES = ("forward", "encode", "decode", "generate")


class UnavailableError(Exception):
    """What was to be watched is not there."""


def accelerator() -> str | None:
    return next((name for name in ("cuda", "xpu", "npu", "mps") if _is_available(name)), None)


@contextlib.contextmanager
def watch_memory(answer: dict[str, Any]) -> Iterator[None]:
    import torch

    def used_devices() -> range:
        started = hasattr(backend, "max_memory_allocated") and backend.is_initialized()
        return range(backend.device_count() if started else 0)

    backend: Any = getattr(torch, accelerator() or "", None)
    for index in used_devices():
        if backend.memory_allocated(index):
            backend.reset_peak_memory_stats(index)
    try:
        yield
    finally:
        answer["memory"] = sum(backend.max_memory_allocated(index) for index in used_devices())


@contextlib.contextmanager
def watch_devices(pipeline: Any, measured: dict[str, Any], component: str, expected: str) -> Iterator[None]:
    """Records the devices on which a component holds its weights and computes."""
    import torch

    if not _is_available(expected):
        raise UnavailableError(f"The project's torch, {torch.__version__}, cannot use {expected}.")
    seen: dict[Any, tuple[set[str], set[str]]] = {}

    def record(module: Any, _inputs: Any, output: Any) -> None:
        holds, computes = seen.setdefault(module, (set(), set()))
        holds.update(str(parameter.device) for parameter in module.parameters(recurse=False))
        computes.update(str(tensor.device) for tensor in _tensors(output))

    # Every module is hooked, because a component may be loaded in the call, or be entered by another method.
    handle = torch.nn.modules.module.register_module_forward_hook(record)
    try:
        yield
    finally:
        handle.remove()
    modules = _modules_in(_component(pipeline, component))
    called = [seen[module] for module in modules if module in seen]
    # A layer that is entered through `forward` passes by every hook, but its weights still tell.
    unseen = [module for module in modules if module not in seen]
    others = {str(parameter.device) for module in unseen for parameter in module.parameters(recurse=False)}
    # A wrapper may hand its result back on the CPU. The layers with weights are where the work is.
    working = [(holds, computes) for holds, computes in called if holds] or called
    measured["parameters"] = sorted({device for holds, _ in working for device in holds} | others)
    measured["compute"] = sorted({device for _, computes in working for device in computes})


@contextlib.contextmanager
def watch_encoder(pipeline: Any, measured: dict[str, Any], component: str) -> Iterator[None]:
    """Records the lengths and the time of an encoder's calls. It wraps `forward`, since a call may bypass hooks."""
    encoder = _component(pipeline, component)
    if not hasattr(encoder, "forward"):
        raise UnavailableError(f"`{component}` is a {type(encoder).__name__}, not a torch module.")
    original = encoder.forward
    calls = measured["calls"] = []

    def forward(*arguments: Any, **keywords: Any) -> Any:
        real, padded = _lengths(pipeline, encoder, arguments, keywords)
        result = original(*arguments, **keywords)  # It warms up too.
        times = []
        for _ in range(_TIMED_REPEATS):
            _synchronize()
            started = time.perf_counter()
            original(*arguments, **keywords)
            _synchronize()
            times.append(time.perf_counter() - started)
        calls.append({"real": real, "padded": padded, "seconds": statistics.median(times)})
        return result

    with _patched(encoder, "forward", forward):
        yield


@contextlib.contextmanager
def watch_time(pipeline: Any, measured: dict[str, Any], components: list[str]) -> Iterator[None]:
    """Records the seconds of the whole call, and those spent in each component that ran."""
    stages: dict[str, float] = measured.setdefault("stages", {})
    entered: set[str] = set()

    def timing(name: str, original: Any) -> Any:
        @functools.wraps(original)
        def timed(*arguments: Any, **keywords: Any) -> Any:
            if name in entered:  # One of its entries calls another.
                return original(*arguments, **keywords)
            entered.add(name)
            _synchronize()
            started = time.perf_counter()
            try:
                return original(*arguments, **keywords)
            finally:
                _synchronize()
                stages[name] = stages.get(name, 0.0) + time.perf_counter() - started
                entered.remove(name)

        return timed

    with contextlib.ExitStack() as stack:
        for name in components:
            for holder, entry in _entries(pipeline, name):
                stack.enter_context(_patched(holder, entry, timing(name, getattr(holder, entry))))
        _synchronize()
        started = time.perf_counter()
        yield
        _synchronize()
        measured["seconds"] = time.perf_counter() - started


def _entries(pipeline: Any, path: str) -> list[tuple[Any, str]]:
    """Returns the methods through which a component is entered, each with its object."""
    component = _component(pipeline, path)
    if inspect.isroutine(component):
        holder, _, name = path.rpartition(".")
        return [(_component(pipeline, holder), name)]
    entries = [(component, name) for name in _ENTRIES if callable(getattr(component, name, None))]
    if not entries:
        raise UnavailableError(f"`{path}` is a {type(component).__name__}. Name a torch module, or a method.")
    return entries


@contextlib.contextmanager
def _patched(holder: Any, name: str, function: Any) -> Iterator[None]:
    if not hasattr(holder, "__dict__"):
        raise UnavailableError(f"`{name}` of a {type(holder).__name__} cannot be hooked.")
    own = vars(holder)
    before = own.get(name)
    own[name] = function
    try:
        yield
    finally:
        if before is None:
            del own[name]
        else:
            own[name] = before


def _lengths(pipeline: Any, encoder: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[int, int]:
    """Returns the number of tokens in the batch's longest prompt, and the length that the encoder works on."""
    positional = list(_tensors(arguments))
    ids = next(_tensors([keywords.get("input_ids"), positional, keywords.get("inputs_embeds"), keywords]), None)
    if ids is None or ids.dim() == 0:
        raise UnavailableError("The component was called without token ids.")
    padded = int(ids.shape[-2] if ids.is_floating_point() and ids.dim() > 1 else ids.shape[-1])
    masks = _tensors([keywords.get("attention_mask"), keywords.get("mask"), positional[1:2]])
    mask = next((tensor for tensor in masks if tensor.dim() <= 2 and tensor.shape[-1] == padded), None)
    # Some models attend to their padding, with a mask of ones. The pad token still tells.
    if mask is not None and not bool((mask > 0).all()):
        return int((mask > 0).sum(-1).max()), padded
    holders: Any = (getattr(pipeline, "tokenizer", None), getattr(encoder, "config", None))
    pad = next((holder.pad_token_id for holder in holders if getattr(holder, "pad_token_id", None) is not None), None)
    if pad is None or ids.is_floating_point():
        if mask is not None:
            return padded, padded
        raise UnavailableError("The component gets no attention mask, and no pad token is known.")
    return int((ids != pad).sum(-1).max()), padded


def _component(pipeline: Any, path: str) -> Any:
    found = pipeline
    for name in filter(None, path.split(".")):
        part = _parts(found).get(name, getattr(found, name, None))
        if part is None:
            known = ", ".join(name for name, child in _parts(found).items() if _modules_in(child)) or "none"
            raise UnavailableError(f"The pipeline has no component `{path}`. At that place it has: {known}.")
        found = part
    return found


def _parts(holder: Any) -> dict[str, Any]:
    if isinstance(holder, Mapping):
        return dict(holder)
    if isinstance(holder, (list, tuple)):
        return {str(index): part for index, part in enumerate(holder)}
    return {**getattr(holder, "__dict__", {}), **getattr(holder, "_modules", {})}


def _modules_in(holder: Any, depth: int = 2) -> list[Any]:
    import torch

    if isinstance(holder, torch.nn.Module):
        return list(holder.modules())
    return [module for part in _parts(holder).values() for module in _modules_in(part, depth - 1)] if depth else []


def _tensors(value: Any) -> Iterator[Any]:
    import torch

    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, Mapping)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _tensors(item)


def _is_available(device: str) -> bool:
    import torch

    kind = device.partition(":")[0]
    backend: Any = getattr(torch, kind, None)
    return kind in ("cpu", "meta") or (hasattr(backend, "is_available") and bool(backend.is_available()))


def _synchronize() -> None:
    """Waits for the accelerator. Kernels run after their launch has returned, so only that would be timed."""
    import torch

    name = accelerator()
    if name == "mps":
        torch.mps.synchronize()
    elif name:
        backend = getattr(torch, name)
        for index in range(backend.device_count()):
            if backend.memory_allocated(index):
                backend.synchronize(index)
