"""Tells the call log for whom pytest is working, and which wider owners serve each test."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

_waitid = getattr(os, "waitid", None)  # Tests patch `os`.


def _has_children() -> bool:
    try:
        if _waitid:
            _waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class Owners:
    def __init__(self, recorder: Any, id_of: Callable[[Any], str]) -> None:
        self._recorder, self._calls, self._id_of = recorder, recorder.calls, id_of
        self._file = ""  # that of the current test
        self._interrupted: list[str] = []  # the owners to go back to
        self._fixtures: set[str] = set()
        self._calls.begin("")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        file = collector.getparent(pytest.Module)
        yield from self._working_for(self._id_of(file) if file else "")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        test = self._id_of(item)
        self._file = test.partition("::")[0]
        yield from self._working_for(test)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: Any) -> Generator[None, Any, None]:
        # The request also knows the fixtures that the test asked for while it ran.
        for name in getattr(getattr(item, "_request", None) or item, "fixturenames", ()):
            for owner in self._fixtures & {f"({name})", f"{self._file} ({name})"}:
                self._calls.note("uses", owner)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        if fixturedef.scope == "function":
            yield
            return
        is_wide = fixturedef.scope in ("session", "package")
        owner = f"({fixturedef.argname})" if is_wide else f"{self._file} ({fixturedef.argname})"
        self._fixtures.add(owner)
        fixturedef.addfinalizer(self._leave)  # Finalizers run backwards, so these two enclose its own.
        self._enter(owner)
        yield
        self._leave()
        fixturedef.addfinalizer(lambda: self._enter(owner))

    def pytest_unconfigure(self) -> None:
        self._calls.begin("")

    def _working_for(self, owner: str) -> Generator[None, Any, None]:
        self._enter(owner)
        yield
        self._calls.note("outlived" if _has_children() else "ended")
        self._leave()

    def _enter(self, owner: str) -> None:
        self._interrupted.append(self._calls.owner)
        self._calls.begin(owner)

    def _leave(self) -> None:
        if self._recorder.misses_calls():
            self._calls.note("unseen")
        self._calls.begin(self._interrupted.pop() if self._interrupted else "")
