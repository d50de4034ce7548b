"""Makes the imports that a cold start recorded, and then forks pytest on request.

The imports come in stages. After each, one process stays behind as a checkpoint with a socket of its own, for the
starts that import only so much. The arguments are the sockets' descriptors.
"""

from __future__ import annotations

import gc
import importlib
import os
import runpy
import sys
import weakref
from contextlib import suppress
from json import dumps, loads
from typing import Any, NoReturn

import backport_fork_setup as setup  # type: ignore[import-not-found]
import pytest
from backport_import_recorder import holdings, loaded_since, random_state  # type: ignore[import-not-found]
from backport_import_watch import set_variables, variables  # type: ignore[import-not-found]
from backport_preloaded import PreloadedImport, PreloadedImports, write_report  # type: ignore[import-not-found]
from backport_pytest_gc import collect_as_usual, collect_rarely  # type: ignore[import-not-found]

_BARE_PYTEST = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-s", "-p", "no:warnings", "-p", "no:cacheprovider"]
_MAKING_TEMPORARY = ("tempfile.mkdtemp", "tempfile.mkstemp")
_THREADS_THAT_SURVIVE = ("jemalloc_bg_thd",)  # Their library makes up for them after a fork.


class Preloader:
    """A pytest plugin, because only a running pytest rewrites the assertions in other plugins."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.imports: list[PreloadedImport] = []
        self.obstacle = ""
        self._record = record
        self._depth = 0
        self.temporary: list[str] = []  # the files and folders that the imports made
        sys.addaudithook(lambda event, facts: self.temporary.append(facts[0]) if event in _MAKING_TEMPORARY else None)

    def import_up_to(self, depth: int) -> None:
        self._depth = depth
        os.environ.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_ADDOPTS="", PYTEST_PLUGINS="")
        sys.meta_path.insert(0, self)
        if pytest.main(_BARE_PYTEST, plugins=[self]) != 0:
            self.obstacle = self.obstacle or "pytest cannot be run ahead of time"
        sys.meta_path.remove(self)

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name in self._record["own"]:
            self.obstacle = f"a third-party package looks for the project's {name}"
            raise ModuleNotFoundError(name)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self) -> int:
        for step in self._record["steps"][len(self.imports) : self._depth]:
            if not self.obstacle and (obstacle := self._import(step)):
                self.obstacle = self.obstacle or f"importing {step['name']} {obstacle}"
        return 0

    def _import(self, step: dict[str, Any]) -> str:
        set_variables(step["variables"])
        pytest.register_assert_rewrite(*(name for name in step["rewritten"] if name not in sys.modules))
        before, held, preloaded = set(sys.modules), holdings(), PreloadedImport(step)
        with suppress(Exception):  # The modules that it leaves show whether the recorded import failed too.
            importlib.import_module(step["name"])
        loaded, wanted = loaded_since(before), step["modules"]
        preloaded.note_effects(list(loaded))
        self.imports.append(preloaded)
        differing = {name for name, _ in loaded.items() ^ wanted.items()}.difference(before, self._record["before"])
        if differing:
            return f"goes another way without the project, as to {min(differing)}"
        if variables() != step["variables_after"]:
            return "sets other variables without the project"
        if random_state() == step["random_state"]:
            return "seeds `random`, which a fork would undo"
        return min(holdings() - held, default="") or ("writes to the working directory" if os.listdir() else "")


def _native_thread() -> str:
    """Names a thread that a fork would lose. Ask after a fork, for which libraries such as OpenBLAS end theirs."""
    for thread in set(os.listdir("/proc/self/task")) - {str(os.getpid())}:
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            if (name := file.read().strip()) not in _THREADS_THAT_SURVIVE:
                return f"an import starts the native thread {name}"
    return ""


def _send(socket: int, **facts: Any) -> None:
    with suppress(OSError):
        os.write(socket, dumps(facts).encode() + b"\n")


def _receive(socket: int) -> Any:
    """Returns the next order, or None when there will be no more."""
    line = b""
    with suppress(OSError):
        while not line.endswith(b"\n") and (chunk := os.read(socket, 2**20)):
            line += chunk
    return loads(line) if line.endswith(b"\n") else None


def _become_checkpoint(sockets: list[int], preloader: Preloader, depths: list[int]) -> int:
    """Returns in one process for each stage that could be imported, with that stage's socket."""
    for socket, depth in zip(sockets, depths):
        preloader.import_up_to(depth)
        gc.freeze()  # A collection in a fork would copy every page.
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
        if not os.fork():
            os._exit(0)
        os.wait()
        if obstacle := preloader.obstacle or _native_thread():
            _send(socket, obstacle=obstacle)
            _exit()
        later = sockets[sockets.index(socket) + 1 :]
        if not later or os.fork():
            for other in later:
                os.close(other)
            _send(socket, obstacle="")
            break
        os.close(socket)
        setup.disown_finalizers()
    return socket


def _await_fork(socket: int) -> Any:
    """Serves orders, and returns one in each fork."""
    pid = 0
    while order := _receive(socket):
        if pid:
            os.waitpid(pid, 0)  # Until now its id could not pass to another process.
        if not (pid := os.fork()):
            os.setsid()
            _send(socket, pid=os.getpid())
            os.close(socket)
            return order
        end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert end is not None
        _send(socket, exit_code=end.si_status if end.si_code == os.CLD_EXITED else -end.si_status)
    return _exit()


def _exit() -> NoReturn:
    """Removes the temporary folders that this stage's imports made, and runs no other clean-up."""
    weakref.finalize._exitfunc()  # type: ignore[attr-defined]
    os._exit(0)


def main() -> None:
    sockets = list(map(int, sys.argv[1:]))
    del sys.argv[1:]
    for socket in sockets:
        os.set_inheritable(socket, False)
    plan = _receive(sockets[0])
    preloader = Preloader(plan["record"])
    collect_rarely()
    socket = _become_checkpoint(sockets, preloader, plan["depths"])
    collect_as_usual()
    kept, temporary = setup.globals_with_folder(), list(filter(os.path.exists, preloader.temporary))
    order = _await_fork(socket)
    if not all(map(os.path.exists, temporary)):
        write_report(order["report"], 0, "an earlier fork removed a temporary file that an import had made")
        os._exit(1)
    setup.move_to(order["cwd"], kept)
    setup.reseed()
    for preloaded in reversed(preloader.imports):
        preloaded.hide()
    setup.start_as_python_would(order)
    PreloadedImports(preloader.imports, order["report"])
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
