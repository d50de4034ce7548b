"""Counts the operations that run in torch modules and in `no_grad` or `inference_mode` blocks, for the recorder.

A dispatch mode holds for one thread, and no other thread can set it. So each thread sets it as it enters such a scope.
It cannot simply stay on afterwards: `inference_mode` restores the dispatcher's state when it ends.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from backport_module_inputs import tensors  # type: ignore[import-not-found]
from backport_operation_costs import COMPOSITE, cost_of, inner_kernel  # type: ignore[import-not-found]
from backport_torch_compiler import has_compiled, never_compiled  # type: ignore[import-not-found]


class _Thread(threading.local):
    depth = 0  # of the scopes that it is in
    has_mode = False
    component: str | None = ""  # None while the recorder does work of its own


class OperationCounter:
    def __init__(self, write: Callable[..., None], noting_faults: Callable[[], Any], with_lines: bool) -> None:
        self._torch: Any = sys.modules["torch"]
        self._write, self._noting_faults = write, noting_faults
        # A tracer makes Python keep copies of local variables, and with them tensors that would be freed.
        self._tracer = None if with_lines else getattr(sys.modules.get("backport_line_recorder"), "recorder", None)
        self._thread = _Thread()
        self._mode: Any = None
        self._is_on = True
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()
        self._counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # since they were last written
        self._storages: set[int] = set()  # those that the request has made, and that are still alive
        self._bytes = 0

    def start(self, replace: Callable[[Any, str, Any], None]) -> None:
        blocks = sys.modules["torch.autograd.grad_mode"]
        for block in (blocks.no_grad, blocks.inference_mode):
            for name, method in self._as_scope(block.__enter__, block.__exit__).items():
                replace(block, name, method)
        cuda = self._torch.cuda
        waits = (self._torch._C, "_cuda_synchronize"), (cuda.Stream, "synchronize"), (cuda.Event, "synchronize")
        for holder, name in waits:
            if hasattr(holder, name):
                replace(holder, name, self._counting_calls(getattr(holder, name), "synchronisations"))
        if kernel := getattr(sys.modules.get("triton.runtime.jit"), "JITFunction", None):  # It skips the dispatcher.
            replace(kernel, "run", self._counting_calls(kernel.run, "calls", "triton::"))

    def stop(self) -> None:
        self._is_on = False
        self._flush()

    @contextlib.contextmanager
    def charging(self, component: str | None) -> Iterator[None]:
        """Charges what runs meanwhile to that component, with "" to the caller's, and with None to nobody."""
        outer = self._thread.component
        self._thread.component = outer if component == "" else component
        if component is not None:
            self._enter()
        try:
            yield
        finally:
            self._thread.component = outer
            if component is not None:
                self._leave()

    def _as_scope(self, enter: Any, leave: Any) -> dict[str, Any]:
        is_compiling = self._torch.compiler.is_compiling

        def enter_scope(block: Any) -> Any:
            if not is_compiling():
                self._enter()
            return enter(block)

        def leave_scope(block: Any, *error: Any) -> Any:
            try:
                return leave(block, *error)
            finally:
                if not is_compiling():
                    self._leave()

        return {"__enter__": never_compiled(enter_scope), "__exit__": never_compiled(leave_scope)}

    def _counting_calls(self, original: Any, count: str, library: str = "") -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            with self._noting_faults():
                size = sum(tensor.numel() for tensor in tensors([arguments, keywords]))
                self._add(library and library + arguments[0].__name__, {count: 1, "elements": size})
            return original(*arguments, **keywords)

        return never_compiled(call)

    def _enter(self) -> None:
        torch, thread = self._torch, self._thread
        thread.depth += 1
        if thread.depth == 1 and self._is_on and not getattr(torch.__spec__, "_initializing", False):
            with self._noting_faults():
                if not torch._guards.CompileContext.try_get():
                    self._mode = self._mode or self._make_mode()
                    # `with mode` would also set flags that all threads share.
                    torch._C._push_on_torch_dispatch_stack(self._mode)
                    thread.has_mode = True
                    if self._tracer:
                        self._tracer.set_tracing(False)

    def _leave(self) -> None:
        thread = self._thread
        thread.depth = max(thread.depth - 1, 0)
        if thread.has_mode and not thread.depth:
            thread.has_mode = False
            self._torch._C._pop_torch_dispatch_stack(None)
            if self._tracer:
                self._tracer.set_tracing(True)
        if thread.component == "":  # A worker may end before the request does.
            self._flush()

    def _make_mode(self) -> Any:
        from torch.utils import _python_dispatch as modes

        if has_compiled() and not hasattr(modes, "set_is_in_mode_without_ignore_compile_internals"):
            raise RuntimeError("this version of torch would compile again if its operations were counted")

        def dispatch(mode: Any, operation: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
            if any(kind is not self._torch.Tensor for kind in types):
                return NotImplemented  # The subclass turns it into plain operations, which come here.
            return self._run(operation, arguments, keywords or {})

        members = {
            "__torch_dispatch__": never_compiled(dispatch),
            "supports_higher_order_operators": True,
            "ignore_compile_internals": classmethod(lambda _: True),  # Otherwise compiled code would run eagerly.
            "_should_skip_dynamo": classmethod(lambda _: False),  # That would import the compiler.
        }
        return type("CountingMode", (modes.TorchDispatchMode,), members)()

    def _run(self, operation: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        core = self._torch._C
        if not self._is_on or self._thread.component is None:
            return operation(*arguments, **keywords)
        inputs, key = [], ""
        with self._noting_faults():
            inputs = list(tensors([arguments, keywords]))
            key = inner_kernel(operation, inputs)
        if key:
            core._push_on_torch_dispatch_stack(self._mode)
            try:  # `decompose` would prefer a version in Python, which may round in another way.
                result = operation._op_dk(getattr(core.DispatchKey, key), *arguments, **keywords)
            finally:
                core._pop_torch_dispatch_stack(None)
        else:
            result = operation(*arguments, **keywords)
        if key != COMPOSITE:
            with self._noting_faults():
                self._add(*cost_of(operation, arguments, keywords, result))
                self._follow_memory(inputs, result)
        return result

    def _add(self, uncounted: str, counts: dict[str, int]) -> None:
        if self._process != os.getpid():  # The parent writes what was counted before the fork.
            self._start_afresh()
        if counts and self._thread.component is not None:
            with self._lock:
                self._counts[self._thread.component, uncounted].update({key: int(counts[key]) for key in counts})

    def _follow_memory(self, inputs: list[Any], result: Any) -> None:
        def storages(values: Any) -> dict[int, Any]:
            dense = (tensor for tensor in tensors(values) if tensor.layout == self._torch.strided)
            return {storage._cdata: storage for storage in (tensor.untyped_storage() for tensor in dense)}

        made = storages(result)
        with self._lock:
            for key in made.keys() - storages(inputs).keys() - self._storages:
                self._storages.add(key)
                self._bytes += made[key].nbytes()
                weakref.finalize(made[key], self._free, key, made[key].nbytes())
                counts = self._counts[self._thread.component or "", ""]
                counts["peak"] = max(counts["peak"], self._bytes)

    def _free(self, key: int, size: int) -> None:
        if key in self._storages and self._process == os.getpid():
            with self._lock:
                self._storages.remove(key)
                self._bytes -= size

    def _flush(self) -> None:
        if self._process == os.getpid():
            with self._lock:
                counted, self._counts = self._counts, defaultdict(Counter)
                for (component, uncounted), counts in counted.items():
                    self._write("cost", component, [uncounted, counts])
