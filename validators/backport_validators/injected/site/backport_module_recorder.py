"""Records where the torch modules of this process run, in which dtype, on how many tokens, and at what cost.

It stands in for `Module.__call__` while a request is observed. Hooks would not do: torch.compile traces them into its
graphs, where they fail, and compiles again whenever one is added.
"""

from __future__ import annotations

import contextlib
import statistics
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from backport_module_counter import OperationCounter  # type: ignore[import-not-found]
from backport_module_inputs import tensors, token_lengths  # type: ignore[import-not-found]
from backport_module_names import (  # type: ignore[import-not-found]
    ComponentNames,
    UnavailableError,
    component_at,
    is_module,
    modules_in,
)
from backport_torch_compiler import has_compiled, never_compiled  # type: ignore[import-not-found]

pipeline: Any = None  # The worker of a pipeline sets it, so that a component can be named by its path.


class ModuleRecorder:
    def __init__(self, write: Callable[..., None], component: str, repeats: int, counting: str) -> None:
        self._torch: Any = sys.modules["torch"]
        self._write = write
        self._component = component if pipeline is not None else ""
        self._repeats = repeats
        self._encoder: Any = None  # the component, if its calls are to be repeated
        self._names = ComponentNames()
        self._noted: set[tuple[str, ...]] = set()
        self._thread = threading.local()
        self._undo = contextlib.ExitStack()
        self._is_on = True
        self._counter = OperationCounter(write, self._noting_faults, counting == "with lines") if counting else None
        self._charging: Any = self._counter.charging if self._counter else contextlib.nullcontext

    def start(self) -> None:
        graph = self._torch.cuda.CUDAGraph
        replay = graph.replay

        def note_replay(*arguments: Any) -> Any:
            self._note("graph", "", "")
            return replay(*arguments)

        self._replace(graph, "replay", note_replay)
        self._replace(self._torch.nn.Module, "__call__", self._watching(self._torch.nn.Module.__call__))
        if self._counter:
            self._counter.start(self._replace)
        self._name_component()
        if (encoder := self._encoder) is not None and not _is_compiled(encoder):
            # A pipeline may call `forward` itself.
            forward = encoder.forward
            watched = self._watching(lambda _, *arguments, **keywords: forward(*arguments, **keywords))
            self._replace(encoder, "forward", watched.__get__(encoder))

    def stop(self) -> None:
        self._is_on = False
        self._undo.close()
        if self._counter:
            self._counter.stop()
        noted = set(self._noted)
        if has_compiled():
            self._note("compiler", "", "")
        for name, modules in list(self._names.components.items()):
            if ("ran", name, "") not in noted and any(_own_weights(module) for module in modules):
                self._note("idle", name, "")

    def _replace(self, holder: Any, name: str, function: Any) -> None:
        before = vars(holder).get(name)
        setattr(holder, name, function)
        self._undo.callback(lambda: delattr(holder, name) if before is None else setattr(holder, name, before))

    def _watching(self, original: Any) -> Any:
        torch, frames = self._torch, self._torch._C._dynamo.eval_frame

        def call(module: Any, /, *arguments: Any, **keywords: Any) -> Any:
            if torch.compiler.is_compiling() or not self._is_on:
                return original(module, *arguments, **keywords)
            # Between the graphs of a compiled function, any function of ours would be compiled too.
            compiler = frames.set_eval_frame(None)
            frames.set_eval_frame(compiler)
            if compiler is not None or torch.jit.is_tracing():
                return original(module, *arguments, **keywords)
            return self._run(original, module, arguments, keywords)

        return never_compiled(call, with_callees=False)

    def _run(self, original: Any, module: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        outer: tuple[str, int] = getattr(self._thread, "encoding", ("", 0))  # the component, and its padded length
        name, lengths, is_encoder = "", None, module is self._encoder
        with self._noting_faults(), self._charging(None):
            name = self._name(module)
            if name and name != outer[0]:
                lengths = token_lengths(module, arguments, keywords, is_encoder)
                if lengths and lengths[1] == outer[1] and not is_encoder:  # Its caller has handed the tokens on.
                    lengths = None

        def call() -> Any:
            with self._charging(name):
                return original(module, *arguments, **keywords)

        if lengths is None:
            result = call()
        else:
            self._thread.encoding = name, lengths[1]
            try:
                # Only an encoder that the check has named is known to be safe to call again.
                calls = 1 + (self._repeats if is_encoder else 0)
                result, seconds = self._timed(call, calls, arguments, keywords)
            finally:
                self._thread.encoding = outer
            self._write("tokens", name, [*lengths, seconds])
        if name:
            with self._noting_faults():
                self._note_placement(name, module, result)
        return result

    def _timed(self, call: Callable[[], Any], calls: int, *inputs: Any) -> tuple[Any, float]:
        """Returns the first call's result, and the median time of the others if there are any."""
        devices = {tensor.device for tensor in tensors(inputs) if tensor.device.type in ("cuda", "xpu", "npu")}

        def now() -> float:
            with self._charging(None):
                for device in devices:  # Kernels run after their launch has returned.
                    getattr(self._torch, device.type).current_stream(device).synchronize()
            return time.perf_counter()

        marks = [now()]
        result = call()
        marks.append(now())
        for _ in range(calls - 1):
            call()
            marks.append(now())
        times = [marks[index + 1] - marks[index] for index in range(calls)]
        return result, statistics.median(times[1:] or times)

    def _name(self, module: Any) -> str:
        if module not in self._names.of:
            self._name_component()  # The request may have loaded it.
        if module not in self._names.of and next(module.parameters(), None) is not None:
            self._names.learn(module)
        return str(self._names.of.get(module, ""))

    def _name_component(self) -> None:
        with contextlib.suppress(UnavailableError):
            if self._component:
                component = component_at(pipeline, self._component)
                self._names.add(self._component, modules_in(component))
                self._encoder = component if self._repeats and is_module(component) else None

    def _note_placement(self, name: str, module: Any, result: Any) -> None:
        if self._note("ran", name, ""):
            modules = self._names.components[name]
            self._note("class", name, type(getattr(modules[0], "_orig_mod", modules[0])).__name__)
            for part in modules:
                for weight in _own_weights(part):
                    self._note("parameters", name, str(weight.device))
        compiled = _is_compiled(module)
        if compiled:
            self._note("compiled", name, "")
        # A wrapper may hand its result back on the CPU. The layers with weights are where the work is.
        weights, outputs = list(module.parameters()) if compiled else _own_weights(module), list(tensors(result))
        for tensor in outputs:
            self._note("compute" if weights else "returns", name, str(tensor.device))
        for weight in weights:
            self._note("parameters", name, str(weight.device))
        for tensor in [*weights, *(output for output in outputs if weights and output.is_floating_point())]:
            self._note("dtype", name, str(tensor.dtype).replace("torch.", ""))

    def _note(self, *fact: str) -> bool:
        """Writes a fact at once, because a worker may end before the request does. Returns whether it is new."""
        is_new = fact not in self._noted
        if is_new:
            self._noted.add(fact)
            self._write(*fact)
        return is_new

    @contextlib.contextmanager
    def _noting_faults(self) -> Any:
        try:
            yield
        except Exception as error:  # The request must go on, whatever a project's objects do when they are read.
            self._note("fault", "", f"{type(error).__name__}: {error}"[:200])


def _own_weights(module: Any) -> list[Any]:
    return list(module.parameters(recurse=False))


def _is_compiled(module: Any) -> bool:
    return (
        getattr(module, "_compiled_call_impl", None) is not None
        or hasattr(module.forward, "_torchdynamo_orig_callable")
        or isinstance(module, sys.modules["torch"].jit.ScriptModule)
    )
