"""Measures a call's time and memory. torch is imported on use, after the project's factory has imported it."""

from __future__ import annotations

import contextlib
import functools
import inspect
import time
from collections.abc import Iterator
from typing import Any

import backport_kernel_time as kernel_time  # type: ignore[import-not-found]
from backport_module_names import UnavailableError, component_at  # type: ignore[import-not-found]

# A VAE or a language model is seldom entered through `forward`.
_ENTRIES = ("forward", "encode", "decode", "generate")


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
def watch_time(pipeline: Any, measured: dict[str, Any], components: list[str], profiled: bool) -> Iterator[None]:
    """Records the seconds of the whole call and of each component that ran, and if `profiled` those of the kernels."""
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
                with kernel_time.marking(name) if profiled else contextlib.nullcontext():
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
        if profiled:
            stack.enter_context(kernel_time.watch_kernels(measured))
        started = time.perf_counter()
        yield
        _synchronize()
        measured["seconds"] = time.perf_counter() - started
        measured["has_kernels"] = kernel_time.profiled_device() is not None


def _entries(pipeline: Any, path: str) -> list[tuple[Any, str]]:
    """Returns the methods through which a component is entered, each with its object."""
    component = component_at(pipeline, path)
    if inspect.isroutine(component):
        holder, _, name = path.rpartition(".")
        return [(component_at(pipeline, holder), name)]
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


def require_device(device: str) -> None:
    import torch

    if not _is_available(device):
        raise UnavailableError(f"The project's torch, {torch.__version__}, cannot use {device}.")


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
