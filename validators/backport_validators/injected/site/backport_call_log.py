"""Notes which of the project's functions run, and for whom. The line recorder tells it of each call.

An owner is a test, a test file that is being collected, a fixture that serves several tests, or "" for none of these.
`selection/tracing/traces.py` reads the log. What this file uses is bound at start-up, because tests patch `os`.
"""

from __future__ import annotations

import os
import re
import sys
from dis import opmap
from io import FileIO
from json import dumps
from os import getpid

TYPE_CHECKING = False  # Importing typing would slow the start of every process.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType, FrameType

OWNER = "BACKPORT_OWNER"
# These can run a function without Python calling it. Before 3.12, no tracer reaches the threads that run `backward`.
_HIDES_CALLS = re.compile(
    r"/(?:_dynamo/eval_frame|torch/jit/_script|numba/core|triton/runtime|jax/.*jit|polymorphic_f)"
    + ("" if hasattr(sys, "monitoring") else "|/torch/autograd/__init__")
)
_CACHE = r"(?![\w.]*property)[\w.]*(?:cache|memoi[sz]|(?<![a-z])once)\w*"
_CACHED = re.compile(rf"@{_CACHE}(?s:.*?)def (\w+)|= {_CACHE}(?:\([^()]*\))?\(\s*(?:\w+\.)*(\w+)\s*\)")
_IS_FUNCTION = 1  # CO_OPTIMIZED, which a module and the body of a class lack


class CallLog:
    def __init__(self, log: str, root: str, read: Callable[[str], bytes]) -> None:
        self.owner = os.environ.get(OWNER, "")  # A new process works for whoever started it.
        self.foreign: set[str] = set()  # the files whose calls do not matter
        self._log, self._root, self._read = log, root, read
        self._pytest_process = 0
        self._entries: list[tuple[str, str, int]] = []
        self._noted: set[tuple[str, int, str]] = set()
        self._lasting: dict[tuple[str, int, str], bool] = {}  # whether a function keeps its result for later callers
        self._cached_names: dict[str, set[str]] = {}  # for each of the project's files that has run

    def begin(self, owner: str) -> None:
        """Call this only in a process that runs tests. It writes once for each owner, and other processes at once."""
        self._write()
        self._pytest_process, self._noted = getpid(), set()
        self.owner = os.environ[OWNER] = owner

    def note(self, kind: str, subject: str = "", line: int = 0) -> None:
        is_child = getpid() != self._pytest_process
        self._entries.append(("child" if is_child and kind == "ran" else kind, subject, line))
        if is_child:
            self._write()

    def entered(self, code: CodeType) -> bool:
        """Takes in a call, and returns whether later calls of that code matter."""
        file = code.co_filename
        if file in self.foreign:
            return False
        place = file, code.co_firstlineno, code.co_name
        if place in self._noted:
            return True
        is_own = file.startswith(self._root) or not file.startswith(("/", "<"))
        if not is_own and not _HIDES_CALLS.search(file):
            self.foreign.add(file)
            return False
        if is_own and place not in self._lasting:
            self._lasting[place] = self._keeps_its_result(code)
        if self._lasting.get(place) or (is_own and place[2] == "<module>"):  # What it calls must be noted anew.
            self._noted = {noted for noted in self._noted.copy() if self._lasting.get(noted)}
        self._noted.add(place)
        kind, importing = self._circumstances()
        if is_own:
            path, line = file.removeprefix(self._root), place[1] if code.co_flags & _IS_FUNCTION else 0
            self.note(kind, path, line)
            for module in importing if line else ():
                self.note(f"import {module}", path, line)
        elif kind != "imported" and self.owner:
            self.note("unseen")
        return True

    def _circumstances(self) -> tuple[str, list[str]]:
        """Returns the kind of the current call, and the project's modules whose import is under way."""
        kind, importing = "ran", []
        frame: FrameType | None = sys._getframe()
        while frame:
            code = frame.f_code
            if self._lasting.get((code.co_filename, code.co_firstlineno, code.co_name)):
                return "shared", []
            if code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
                kind = "imported"
                if code.co_filename in self._cached_names:
                    importing.append(code.co_filename.removeprefix(self._root))
            frame = frame.f_back
        return kind, importing

    def _keeps_its_result(self, code: CodeType) -> bool:
        """Whether a function sets a global, or is wrapped in something that is named like a cache."""
        file = code.co_filename
        if file not in self._cached_names:
            found = _CACHED.findall(self._read(file).decode(errors="replace"))
            self._cached_names[file] = {decorated or wrapped for decorated, wrapped in found}
        sets_global = opmap["STORE_GLOBAL"] in code.co_code[::2]
        return bool(code.co_flags & _IS_FUNCTION) and (sets_global or code.co_name in self._cached_names[file])

    def _write(self) -> None:
        entries, self._entries = self._entries, []
        if entries:
            try:
                with FileIO(self._log, "a") as log:
                    log.write((dumps([self.owner, entries]) + "\n").encode())
            except OSError:
                pass
