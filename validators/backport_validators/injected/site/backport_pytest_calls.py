"""Notes which of the project's functions each test file runs, and when that may not be the whole story.

What runs on import, in a fixture that outlives a file, or to fill a cache or a global, is shared by all files.
"""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Generator
from contextlib import suppress
from dis import opmap
from json import dumps
from os.path import join, relpath
from resource import RUSAGE_CHILDREN, getrusage
from types import CodeType, FrameType
from typing import Any

import pytest
from backport_pytest_filter import loaded_files  # type: ignore[import-not-found]

SHARED = ""
# These can run a function without Python calling it.
_COMPILERS = re.compile(r"/(?:_dynamo/eval_frame|torch/jit/_script|numba/core|triton/runtime|jax/.*jit|polymorphic_f)")
_NATIVE_THREADS = "/torch/autograd/__init__.py"  # sys.setprofile does not reach the threads that run `backward`.
_CACHE = r"[\w.]*(?:cache|memo|once)\w*"
_CACHED = re.compile(rf"@{_CACHE}(?s:.*?)def (\w+)|= {_CACHE}(?:\([^()]*\))?\(\s*(?:\w+\.)*(\w+)\s*\)")
_TOOL = 4  # an id of sys.monitoring that no debugger, coverage tool or profiler claims
_monitoring: Any = getattr(sys, "monitoring", None)
_setprofile = sys.setprofile
_waitid, _listdir, _open = getattr(os, "waitid", None), os.listdir, open  # Tests patch these.


def has_children() -> bool:
    """Tells whether a child process is running, apart from multiprocessing's tracker, which runs no project code."""
    try:
        if _waitid:
            _waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    tracker = getattr(sys.modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None)
    return not tracker or _children() != {tracker._pid}


def _children() -> set[int]:
    """Returns the ids of the child processes. Only Linux tells them."""
    found = set()
    with suppress(OSError):
        for name in filter(str.isdigit, _listdir("/proc")):
            with suppress(OSError, IndexError), _open(f"/proc/{name}/stat", "rb") as facts:
                if int(facts.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.add(int(name))
    return found


def _cached_functions(file: str) -> set[str]:
    """Returns the names of a file's functions that are wrapped in something named like a cache."""
    try:
        with _open(file, errors="replace") as source:
            return {decorated or wrapped for decorated, wrapped in _CACHED.findall(source.read())}
    except OSError:
        return set()


class Calls:
    """The plugin that traces calls. Make it before the project is imported. Each process writes to `folder`."""

    def __init__(self, root: str, folder: str) -> None:
        self._root = root + os.sep
        self._output = f"{folder}/calls-{os.getpid()}.json"
        self._ran: dict[str, set[tuple[str, int, str]]] = {SHARED: set()}
        self._opaque: set[str] = set()  # the files that may have run more than was seen
        self._file = SHARED
        self._sharing = 0  # how many calls that do shared work are under way
        self._shares: dict[tuple[str, int, str], bool] = {}
        self._cached: dict[str, set[str]] = {}  # for each file of the project that has run
        self._foreign: set[str] = set()
        self._is_blind = any(file.startswith(self._root) for file in loaded_files())
        self._profile = None if _monitoring and _monitoring.get_tool(_TOOL) is None else self._on_event
        _open(self._output, "w").close()  # An empty file tells of a process that died.
        if self._profile:
            threading.setprofile(self._profile)
            sys.setprofile(self._profile)
        else:
            self._monitor()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        usage = getrusage(RUSAGE_CHILDREN)
        yield
        if usage != getrusage(RUSAGE_CHILDREN):
            self._opaque.add(self._file_of(collector))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Generator[None, Any, None]:
        file = self._file_of(item)
        had_children, usage = file != self._file and has_children(), getrusage(RUSAGE_CHILDREN)
        self._ran.setdefault(file, set())
        self._file, self._sharing = file, 0  # sys.monitoring does not tell of a call that raised.
        yield
        self._is_blind |= self._profile is not None and sys.getprofile() is not self._profile
        leaves_children = (nextitem is None or self._file_of(nextitem) != file) and has_children()
        if self._is_blind or had_children or leaves_children or usage != getrusage(RUSAGE_CHILDREN):
            self._opaque.add(file)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope not in ("session", "package"):
            yield
            return
        usage = getrusage(RUSAGE_CHILDREN)
        fixturedef.addfinalizer(self._end_sharing)  # Finalizers run backwards, so these two enclose its own.
        self._begin_sharing()
        yield
        self._end_sharing()
        fixturedef.addfinalizer(self._begin_sharing)
        self._is_blind |= usage != getrusage(RUSAGE_CHILDREN)  # What that process made may serve any later test.

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, Any, None]:
        self._file = SHARED
        yield
        ran: dict[str, dict[str, list[int]]] = {}
        for file, places in self._ran.items():
            for name, line, function in places.copy():
                path = relpath(join(self._root, name), self._root)
                ran.setdefault(file, {}).setdefault(path, []).append(0 if function == "<module>" else line)
        with _open(self._output, "w") as output:
            output.write(dumps({"ran": ran, "opaque": list(self._opaque)}))

    def _file_of(self, item: Any) -> str:
        return str(getattr(item, "path", None) or item.fspath)[len(self._root) :]

    def _monitor(self) -> None:
        events = _monitoring.events
        _monitoring.use_tool_id(_TOOL, "backport")
        for event in events.PY_START, events.PY_RESUME:
            _monitoring.register_callback(_TOOL, event, self._on_start)
        for event in events.PY_RETURN, events.PY_YIELD:
            _monitoring.register_callback(_TOOL, event, lambda code, *_: self._left(code))
        _monitoring.set_events(_TOOL, events.PY_START | events.PY_RESUME)

    def _on_start(self, code: CodeType, offset: int) -> object:
        if self._entered(code):
            _monitoring.set_local_events(_TOOL, code, _monitoring.events.PY_RETURN | _monitoring.events.PY_YIELD)
        return _monitoring.DISABLE if code.co_filename in self._foreign else None

    def _on_event(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            if frame.f_code.co_filename not in self._foreign:
                self._entered(frame.f_code)
        elif self._sharing and event == "return":
            self._left(frame.f_code)
        elif argument is _setprofile:
            self._opaque.add(self._file)

    def _entered(self, code: CodeType) -> bool:
        """Records a call, and returns whether shared work begins with it."""
        name = code.co_filename
        if name not in self._cached and not self._is_ours(name):
            return False
        place = name, code.co_firstlineno, code.co_name
        shares = self._shares.get(place)
        if shares is None:
            sets_global = opmap["STORE_GLOBAL"] in code.co_code[::2]
            shares = self._shares[place] = sets_global or code.co_name in {"<module>", *self._cached[name]}
        self._sharing += shares
        self._ran[self._file].add(place)
        if self._sharing:
            self._ran[SHARED].add(place)
        return shares

    def _is_ours(self, name: str) -> bool:
        """Tells whether a file is the project's. It calls nothing in `os`, which the test may have patched."""
        if name.startswith(self._root) or not name.startswith(("/", "<")):
            self._cached[name] = _cached_functions(name)
            return True
        if _COMPILERS.search(name) or (self._profile and name.endswith(_NATIVE_THREADS)):
            self._opaque.add(self._file)
        else:
            self._foreign.add(name)
        return False

    def _left(self, code: CodeType) -> None:
        if self._shares.get((code.co_filename, code.co_firstlineno, code.co_name)):
            self._end_sharing()

    def _begin_sharing(self) -> None:
        self._sharing += 1

    def _end_sharing(self) -> None:
        self._sharing = max(self._sharing - 1, 0)
