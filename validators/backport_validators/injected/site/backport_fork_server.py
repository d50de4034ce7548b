"""Makes the imports that a cold start recorded, and then forks pytest on request.

The imports come in stages. After each, one process stays behind as a checkpoint with a socket of its own, for the
starts that import only so much. The arguments are the sockets' descriptors.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import runpy
import sys
import weakref
from contextlib import suppress
from json import dumps, loads
from pathlib import PosixPath
from typing import Any

_STARTING_PATH = list(sys.path)
_FOLDER = os.getcwd()  # an empty one

import pytest  # noqa: E402
import sitecustomize  # type: ignore[import-not-found]  # noqa: E402
from backport_import_recorder import holdings, loaded_since, random_state  # type: ignore[import-not-found]  # noqa: E402
from backport_import_watch import namespace_of, set_variables, variables  # type: ignore[import-not-found]  # noqa: E402
from backport_preloaded import PreloadedImport, PreloadedImports  # type: ignore[import-not-found]  # noqa: E402

_BARE_PYTEST = ["-c", os.devnull, "--rootdir=.", "--noconftest", "-s", "-p", "no:warnings", "-p", "no:cacheprovider"]
_THREADS_THAT_SURVIVE = ("jemalloc_bg_thd",)  # Their library makes up for them after a fork.


class Preloader:
    """A pytest plugin, because only a running pytest rewrites the assertions in other plugins."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.imports: list[PreloadedImport] = []
        self.obstacle = ""
        self._record = record
        self._depth = 0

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


def _globals_with_folder() -> list[tuple[dict[str, Any], str]]:
    """Finds where modules keep the working directory, as rich and transformers do."""
    return [
        (namespace, name)
        for namespace in map(namespace_of, list(sys.modules.values()))
        for name, value in list(namespace.items())
        if type(value) in (str, PosixPath) and _FOLDER in str(value) and namespace is not globals()
    ]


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
            os._exit(0)
        later = sockets[sockets.index(socket) + 1 :]
        if not later or os.fork():
            for other in later:
                os.close(other)
            _send(socket, obstacle="")
            break
        os.close(socket)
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
    atexit._run_exitfuncs()  # Imports make temporary folders.
    os._exit(0)


def _move_to(root: str, kept: list[tuple[dict[str, Any], str]]) -> None:
    os.chdir(root)
    for namespace, name in kept:
        namespace[name] = type(namespace[name])(str(namespace[name]).replace(_FOLDER, root))
    (os.unlink if os.path.islink(_FOLDER) else os.rmdir)(_FOLDER)
    os.symlink(root, _FOLDER)  # for whatever keeps it in another place than a global


def _start_as_python_would(order: dict[str, Any]) -> None:
    log = os.open(order["log"], os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    inherited = [entry for entry in _STARTING_PATH if not entry.startswith(_FOLDER)]
    os.environ.clear()
    os.environ.update(order["env"])
    sys.path[:] = dict.fromkeys([*map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep)), *inherited])
    importlib.invalidate_caches()
    sitecustomize.instrument()
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, os.getcwd())
    sys.argv[1:] = order["arguments"]
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False  # The next fork needs what it would remove.


def _reseed() -> None:
    """Gives numpy and torch a new seed, as Python does for `random`, unless an import has chosen one."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if numpy and numpy.mtrand._rand._bit_generator._seed_seq is not None:
        numpy.seed()
    if torch and torch.default_generator.initial_seed() >= 2**32:
        torch.default_generator.seed()


def main() -> None:
    sockets = list(map(int, sys.argv[1:]))
    del sys.argv[1:]
    for socket in sockets:
        os.set_inheritable(socket, False)
    plan = _receive(sockets[0])
    preloader = Preloader(plan["record"])
    socket = _become_checkpoint(sockets, preloader, plan["depths"])
    kept = _globals_with_folder()
    order = _await_fork(socket)
    _move_to(order["cwd"], kept)
    _reseed()
    for preloaded in reversed(preloader.imports):
        preloaded.hide()
    _start_as_python_would(order)
    PreloadedImports(preloader.imports, order["report"])
    runpy.run_module("pytest", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
