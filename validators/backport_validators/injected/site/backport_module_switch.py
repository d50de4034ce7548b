"""Switches the recording of torch modules on and off in this process. `services/observer.py` gives the orders.

Nothing happens until the process imports torch itself. From then on a thread looks for the file `order.json`, and the
process appends what it records to a file of its own. It holds a lock for as long as it can follow orders.
"""

from __future__ import annotations

import _thread
import contextlib
import fcntl
import os
import sys
import time
from json import dumps, loads

TYPE_CHECKING = False  # Importing typing would slow the start of every process.
if TYPE_CHECKING:
    from typing import Any

_INTERVAL = 0.05


class Switch:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._has_started = False
        self._number = 0  # of the order that is being followed
        self._recorder: Any = None

    def find_spec(self, name: str, *arguments: Any, **keywords: Any) -> None:
        """Finds nothing. As an import hook, it learns when torch has defined what the recorder replaces."""
        if self._has_started or not name.startswith("torch."):
            return
        if {"nn", "cuda"} <= getattr(sys.modules.get("torch"), "__dict__", {}).keys():
            self._has_started = True
            os.register_at_fork(after_in_child=self._start)
            self._start()

    def _start(self) -> None:
        with contextlib.suppress(OSError):  # The folder is gone, or this process may not write to it.
            lock = os.open(f"{self._folder}/{os.getpid()}.lock", os.O_WRONLY | os.O_CREAT, 0o644)
            fcntl.lockf(lock, fcntl.LOCK_EX)
            if self._number:  # It was forked during a request.
                self._write("on", "", "")
            self._follow_order()
            _thread.start_new_thread(self._keep_following, ())  # `threading` would list it among the project's.

    def _keep_following(self) -> None:
        while True:
            time.sleep(_INTERVAL)
            self._follow_order()

    def _follow_order(self) -> None:
        try:
            with open(f"{self._folder}/order.json", "rb") as file:
                order = loads(file.read())
        except OSError:
            order = {"number": 0}
        number = order.pop("number")
        if number == self._number:
            return
        if self._number:
            self._attempt(self._stop_recording)
            self._write("off", "", "")
        self._number = number
        if number:
            self._attempt(self._start_recording, **order)
            self._write("on", "", "")

    def _start_recording(self, *, kernels: bool = False, **settings: Any) -> None:
        if kernels:
            from backport_kernel_time import KernelRecorder as Recorder  # type: ignore[import-not-found]
        else:
            from backport_module_recorder import ModuleRecorder as Recorder  # type: ignore[import-not-found]

        self._recorder = Recorder(self._write, **settings)
        self._recorder.start()

    def _stop_recording(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.stop()

    def _attempt(self, step: Any, **settings: Any) -> None:
        try:
            step(**settings)
        except Exception as error:  # Such as a torch that is too old. The report says so, and the project goes on.
            self._write("fault", "", f"{type(error).__name__}: {error}"[:200])

    def _write(self, *fact: Any) -> None:
        with contextlib.suppress(OSError), open(f"{self._folder}/{os.getpid()}.{self._number}", "ab") as file:
            file.write(dumps(fact).encode() + b"\n")


def install(folder: str) -> None:
    sys.meta_path.insert(0, Switch(folder))
