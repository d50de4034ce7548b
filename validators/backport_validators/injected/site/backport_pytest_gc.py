"""Keeps Python's garbage collector from searching the heap again and again while pytest imports, and as it ends.

With torch and its kin loaded, each search takes about a second. The tests themselves run under the usual settings.
"""

from __future__ import annotations

import atexit
import gc

import pytest

_IS_CPYTHON = hasattr(gc, "freeze")
_USUAL = gc.get_threshold()[0] if _IS_CPYTHON else 0
_RARE = 500_000


def collect_rarely() -> None:
    if _IS_CPYTHON:
        gc.set_threshold(_RARE)


def collect_as_usual() -> None:
    if _IS_CPYTHON and gc.get_threshold()[0] == _RARE:  # Otherwise the project has a setting of its own.
        gc.set_threshold(_USUAL)


class FewerCollections:
    def __init__(self, judges_exit: bool) -> None:
        self._judges_exit = judges_exit

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        collect_as_usual()

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        if not _IS_CPYTHON:
            return
        if self._judges_exit:  # A finalizer may still make the run fail, now or at exit.
            gc.collect()
            atexit.register(gc.unfreeze)
        gc.freeze()  # pytest would search five more times.
