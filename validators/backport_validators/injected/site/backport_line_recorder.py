"""Records which of a series' changed lines run in this process. `workspace/line_log.py` reads what it writes.

From Python 3.12 it uses sys.monitoring, which costs nothing outside the changed files. Before that it needs
sys.settrace, which only one tool can have. If the project's coverage tool takes that, the profile hook still shows
each call and return, and the other lines of a function that was entered are noted as assumed.

For `select = "traced"` it also tells a `CallLog` of every call.

What writes is bound at start-up, because tests patch `os`, `open` and `json`.
"""

from __future__ import annotations

import os
import sys
from io import FileIO
from json import dumps, loads
from os import close, write
from os import open as open_descriptor
from os.path import basename, isdir, realpath
from time import monotonic

TYPE_CHECKING = False  # Importing typing would slow the start of every process.
if TYPE_CHECKING:
    from collections.abc import Generator
    from typing import Any

SETTINGS, TEST = "BACKPORT_LINES", "BACKPORT_TEST"
_SPAWNING = {"subprocess.Popen": 3, "os.exec": 2, "os.posix_spawn": 2}  # where each audit event has the environment
_SPAWNING_MODULES = ("subprocess", "os", "asyncio")
_SETTING_OUR_TRACER = ("_bootstrap_inner", "begin_test", "paused", "set_tracing")  # The first starts a thread.
_FREE_TOOL_IDS = (3, 4)
recorder: LineRecorder | None = None


class LineRecorder:
    def __init__(self, log: str, watched: dict[str, list[list[int]]], calls: dict[str, str] | None = None) -> None:
        self.calls: Any = None
        if calls:
            from backport_call_log import CallLog  # type: ignore[import-not-found]

            self.calls = CallLog(**calls, read=_read)
        self._log = log
        self._test = os.environ.get(TEST, "")  # A process that a test starts belongs to that test.
        self._statements = watched
        self._wanted = {path: {probe for probes in groups for probe in probes} for path, groups in watched.items()}
        self._noted: dict[tuple[str, str, int], float] = {}  # and until when that holds
        # A service cannot tell its cases apart, so it notes a line again, for the next one, after a moment.
        self._memory = 0.02 if "BACKPORT_SERVICE" in os.environ else float("inf")
        self._paths: dict[object, str] = {}  # by a module's file name, its watched path or ""
        self._trace_call = self._make_tracer()
        self._profile = self._make_profiler()
        self._is_tracing = False
        self._watches_pytest: bool | None = None

    def start(self) -> None:
        self._note("started", "", 0)
        if not self._start_monitoring():
            import threading

            threading.settrace(self._trace_call)
            sys.settrace(self._trace_call)
            self._is_tracing = True
        sys.addaudithook(self._make_auditor())

    def begin_test(self, test_id: str) -> None:
        self._test = os.environ[TEST] = test_id
        self._noted = {}
        if "BACKPORT_CLIENT" in os.environ:  # A server's lines name no test, and belong to the one that began last.
            self._note("began", "", 0)
        if self._is_tracing and sys.gettrace() is None:  # Python drops a tracer that meets the recursion limit.
            sys.settrace(self._trace_call)

    def paused(self) -> Generator[None, Any, None]:
        """A hook wrapper for pytest's own work, which a tracer would make twice as slow."""
        may_pause = self._is_tracing and not (self.calls or self._may_be_plugin())
        traces = may_pause and sys.gettrace() is self._trace_call
        profiles = may_pause and sys.getprofile() is self._profile
        if traces:
            sys.settrace(None)
        if profiles:
            sys.setprofile(None)
        yield
        if traces and self._is_tracing and sys.gettrace() is None:
            sys.settrace(self._trace_call)
        if profiles and self._is_tracing:
            self._start_profile()

    def set_tracing(self, is_wanted: bool) -> None:
        """Takes our tracer off this thread, or puts it back."""
        if self._is_tracing and sys.gettrace() in (None, self._trace_call):
            sys.settrace(self._trace_call if is_wanted else None)

    def misses_calls(self) -> bool:
        """Whether another tool, or an error, has taken both our hooks from this thread."""
        return self._is_tracing and sys.gettrace() is not self._trace_call and sys.getprofile() != self._profile

    def _may_be_plugin(self) -> bool:
        if self._watches_pytest is None:
            self._watches_pytest = any(b"pytest" in _read(path) for path in self._wanted)
        return self._watches_pytest

    def stop_watching_what_ran(self) -> None:
        """Call this after a test has passed. Once every statement has run, the other tests run at full speed."""
        for kind, path, probe in list(self._noted):
            if kind == "seen":
                self._statements[path] = [probes for probes in self._statements[path] if probe not in probes]
                self._wanted[path] = {probe for probes in self._statements[path] for probe in probes}
        if self._is_tracing and not self.calls and not any(self._wanted.values()):
            self._is_tracing = False
            for get, set_ in ((sys.gettrace, sys.settrace), (sys.getprofile, sys.setprofile)):
                if get() in (self._trace_call, self._profile):
                    set_(None)

    def _path_of(self, file: object) -> str:
        if file not in self._paths:
            path = realpath(file) if isinstance(file, str) and "\0" not in file else ""
            namesakes = (own for own in self._wanted if basename(own) == basename(path))
            # A build may have copied the file, and the tests import the copy.
            copied = (own for own in namesakes if _read(path) == _read(own) != b"")
            self._paths[file] = path if path in self._wanted else next(copied, "")
        return self._paths[file]

    def _hit(self, path: str, probe: int, kind: str = "seen") -> bool:
        """Notes a probe, and returns whether it is still watched."""
        if path and probe in self._wanted[path]:
            self._note(kind, path, probe)
            return True
        return False

    def _note(self, kind: str, path: str, probe: int) -> None:
        if (now := monotonic()) >= self._noted.get((kind, path, probe), 0):
            self._noted[kind, path, probe] = now + self._memory
            try:  # At once, because a server is killed, and each time anew, because a daemon closes its files.
                log = open_descriptor(self._log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
                write(log, (dumps([self._test, kind, path, probe]) + "\n").encode())
                close(log)
            except OSError:
                pass

    def _start_monitoring(self) -> bool:
        monitoring: Any = getattr(sys, "monitoring", None)
        tool = next((id for id in _FREE_TOOL_IDS if monitoring and monitoring.get_tool(id) is None), None)
        if tool is None:
            return False
        disable, events = monitoring.DISABLE, monitoring.events

        def on_start(code: Any, offset: int) -> object:
            if path := self._path_of(code.co_filename):
                monitoring.set_local_events(tool, code, events.LINE)
            is_logged = self.calls and self.calls.entered(code)
            return None if self._hit(path, _entry_probe(code)) or is_logged else disable

        def on_line(code: Any, line: int) -> object:
            return None if self._hit(self._path_of(code.co_filename), line) else disable

        monitoring.use_tool_id(tool, "backport")
        monitoring.register_callback(tool, events.PY_START, on_start)
        monitoring.register_callback(tool, events.LINE, on_line)
        monitoring.set_events(tool, events.PY_START)
        return True

    def _make_tracer(self) -> Any:
        paths, calls = self._paths, self.calls

        def trace_line(frame: Any, event: str, argument: object) -> Any:
            if event == "line":
                self._hit(self._path_of(frame.f_code.co_filename), frame.f_lineno)
            return trace_line

        def trace_call(frame: Any, event: str, argument: object) -> Any:
            # This runs for every call of the process. Reading `f_code` would raise an audit event each time.
            file = frame.f_globals.get("__file__")
            if type(file) is str and paths.get(file) == "" and (not calls or file in calls.foreign):
                return None
            if type(file) is str:
                self._path_of(file)
            code = frame.f_code
            if calls:
                calls.entered(code)
            if not (path := self._path_of(code.co_filename)):
                return None
            self._hit(path, _entry_probe(code))
            return trace_line if self._watched_lines(path, code) else None

        return trace_call

    def _start_profile(self) -> None:
        if sys.getprofile() is None:
            import threading

            threading.setprofile(self._profile)
            sys.setprofile(self._profile)

    def _make_profiler(self) -> Any:
        paths, calls = self._paths, self.calls

        def profile(frame: Any, event: str, argument: object) -> None:
            # This runs for every call and return, even of built-ins, so other files are ruled out as in the tracer.
            file = frame.f_globals.get("__file__")
            if type(file) is str and paths.get(file) == "":
                if event != "call":
                    return
                caller = frame.f_back and frame.f_back.f_globals.get("__file__")
                if type(caller) is str and paths.get(caller) == "" and (not calls or file in calls.foreign):
                    return
            if type(file) is str:
                self._path_of(file)
            self._note_profiled(frame, event)

        return profile

    def _note_profiled(self, frame: Any, event: str) -> None:
        code = frame.f_code
        path = self._path_of(code.co_filename)
        if event != "call":
            self._hit(path, frame.f_lineno)
            return
        if self.calls:
            self.calls.entered(code)
        if frame.f_back:
            self._hit(self._path_of(frame.f_back.f_code.co_filename), frame.f_back.f_lineno)
        self._hit(path, _entry_probe(code))
        for line in self._watched_lines(path, code) if path and sys.gettrace() is not self._trace_call else ():
            self._hit(path, line, "assumed")

    def _watched_lines(self, path: str, code: Any) -> set[int]:
        if code not in _lines_of:
            from dis import findlinestarts

            _lines_of[code] = {line for _, line in findlinestarts(code) if line}
        return _lines_of[code] & self._wanted[path]

    def _make_auditor(self) -> Any:
        events = {"sys.settrace", *_SPAWNING}

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event not in events:
                return
            if event in _SPAWNING:
                if _hides_python(arguments[1], arguments[_SPAWNING[event]]):
                    if not _is_librarys_helper(sys._getframe(1)):
                        self._note("unseen", "", 0)
                    if self.calls:
                        self.calls.note("unseen")
            elif self._is_tracing and sys._getframe(1).f_code.co_name not in _SETTING_OUR_TRACER:
                self._start_profile()

        return audit


_lines_of: dict[Any, set[int]] = {}


def _read(path: str) -> bytes:
    try:
        with FileIO(path) as file:
            return file.read()
    except OSError:
        return b""


def _entry_probe(code: Any) -> int:
    return 0 if code.co_name == "<module>" else -code.co_firstlineno


def _hides_python(command: Any, variables: Any) -> bool:
    """Whether a command starts a Python that will not load this file."""
    parts = command if isinstance(command, (list, tuple)) else [command]
    words = " ".join(os.fsdecode(part) if isinstance(part, bytes) else str(part) for part in parts).split()
    words = [word.strip("\"'();") for word in words]  # A shell's command may quote the program.
    start = next((place for place, word in enumerate(words) if _is_python(word)), None)
    if start is None:
        return False
    variables = os.environ if variables is None else variables
    if SETTINGS not in variables or os.path.dirname(__file__) not in str(variables.get("PYTHONPATH")):
        return True
    for word in words[start + 1 :] if not words[start].endswith("pytest") else ():
        if not word.startswith("-") or word[1:2] in ("c", "m"):
            break
        if word[1:2] not in ("W", "X", "-") and set(word) & set("SIE"):
            return True
    return False


def _is_python(word: str) -> bool:
    """Tells the program from an argument that looks like it, such as a compiler's `-I/usr/include/python3.12`."""
    is_named_so = word.rpartition("/")[2].partition(".")[0].rstrip("0123456789") in ("python", "pypy", "pytest")
    return is_named_so and not word.startswith("-") and not ("/" in word and isdir(word))


def _is_librarys_helper(frame: Any) -> bool:
    """Whether a library starts the process during a test or a request. Elsewhere it may be a tool like tox."""
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _SPAWNING_MODULES:
        frame = frame.f_back
    is_library = bool(frame) and not {"site-packages", "dist-packages"}.isdisjoint(frame.f_code.co_filename.split("/"))
    return is_library and ("BACKPORT_PYTEST" in os.environ or "BACKPORT_SERVICE" in os.environ)


def install() -> None:
    global recorder
    try:
        with open(os.environ[SETTINGS], encoding="utf-8") as file:
            recorder = LineRecorder(**loads(file.read()))
    except OSError:
        return  # The run is over, and this process has outlived it.
    recorder.start()
