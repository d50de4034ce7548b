"""Measures with torch's profiler how long an accelerator is busy during a call, in all and for each stage."""

from __future__ import annotations

import contextlib
import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

_STAGE = "backport stage: "
_LAUNCHERS = ("cu", "hip")  # the runtime's calls, such as cudaLaunchKernel and hipGraphLaunch


class _Kernel(NamedTuple):
    device: int
    start: int
    end: int
    launched: int


def profiled_device() -> str | None:
    """Returns the kind of accelerator that this process uses, if the profiler knows it. ROCm counts as cuda."""
    import torch

    backends = ((name, getattr(torch, name, None)) for name in ("cuda", "xpu"))
    return next((name for name, backend in backends if backend and backend.is_initialized()), None)


def marking(stage: str) -> Any:
    import torch

    return torch.autograd.profiler.record_function(_STAGE + stage)


@contextlib.contextmanager
def watch_kernels(measured: dict[str, Any]) -> Iterator[None]:
    """Records as `kernels` the seconds of each stage that `marking` has marked, and of the whole call under ""."""
    import torch

    device: Any = profiled_device()
    # torch.profiler wraps this, and takes seconds to import the compiler.
    profiler: Any = torch.autograd.profiler
    with contextlib.ExitStack() as stack:
        profile = None
        with _noting_fault(measured):
            profile = stack.enter_context(profiler.profile(use_device=device, use_kineto=True))
        yield
        with _noting_fault(measured):
            stack.close()
            if profile is not None:
                # Raw events are read many times faster than the profiler's tree is built.
                measured["kernels"] = kernel_seconds(profile.kineto_results.events(), device)


class KernelRecorder:
    """Times the kernels that any thread of a server's process launches, from `start` until `stop`."""

    def __init__(self, write: Callable[..., None]) -> None:
        self._write = write
        self._measured: dict[str, Any] = {}
        self._stack = contextlib.ExitStack()

    def start(self) -> None:
        if profiled_device():
            self._stack.enter_context(watch_kernels(self._measured))

    def stop(self) -> None:
        self._stack.close()
        if fault := self._measured.get("profiler_fault"):
            self._write("fault", "", fault)
        self._write("kernels", "", self._measured.get("kernels", {}).get("", 0))


def kernel_seconds(events: Iterable[Any], device: str) -> dict[str, float]:
    stages: dict[str, list[tuple[int, int]]] = {}
    launches, ran = {}, []
    for event in events:
        name, place, start = event.name(), event.device_type().name.lower(), event.start_ns()
        if name.startswith(_STAGE) or event.is_user_annotation():  # The device has a copy of each, which is no kernel.
            if name.startswith(_STAGE) and place == "cpu":
                stages.setdefault(name[len(_STAGE) :], []).append((start, start + event.duration_ns()))
        elif place == device:
            ran.append((event.device_index(), start, start + event.duration_ns(), event.correlation_id()))
        elif name.startswith(_LAUNCHERS) and "::" not in name:  # Operators are numbered apart from launches.
            launches[event.correlation_id()] = start
    # A kernel belongs to the stage that launched it, since the device's clock may be off from the host's.
    kernels = sorted(_Kernel(index, start, end, launches.get(key, start)) for index, start, end, key in ran)
    by_stage = {name: _busy_seconds(_launched_in(sorted(spans), kernels)) for name, spans in stages.items()}
    return {"": _busy_seconds(kernels), **by_stage}


def _launched_in(spans: list[tuple[int, int]], kernels: list[_Kernel]) -> Iterator[_Kernel]:
    for kernel in kernels:
        begun = bisect_right(spans, (kernel.launched, math.inf))
        if begun and kernel.launched <= spans[begun - 1][1]:
            yield kernel


def _busy_seconds(kernels: Iterable[_Kernel]) -> float:
    """Adds up sorted kernels. Time in which several streams of one device work counts once."""
    total = 0
    ends: dict[int, int] = {}
    for device, start, end, _ in kernels:
        begin = max(start, ends.get(device, start))
        ends[device] = max(end, begin)
        total += ends[device] - begin
    return total / 1e9


@contextlib.contextmanager
def _noting_fault(measured: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Such as a torch that is too old. That is not the pipeline's failure.
        measured["profiler_fault"] = f"{type(error).__name__}: {error}"[:200]
