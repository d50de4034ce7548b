"""Waits after the first files if a test of theirs has failed, so that base can be asked about it early."""

from __future__ import annotations

from collections.abc import Generator
from os import getppid
from pathlib import Path
from time import sleep
from typing import Any

import pytest
from backport_pytest_calls import has_children  # type: ignore[import-not-found]

# The fixtures and hooks of these hold nothing outside the process.
_HARMLESS = ("_pytest.", "anyio.", "backport_pytest_", "pytest_asyncio.", "pytest_cov.", "pytest_mock.", "_hypothesis")


class Pause:
    """Waits until `marker` is removed, but never while it may hold something that base's pytest would disturb."""

    def __init__(self, files: list[str], marker: str) -> None:
        self._files = set(files)
        self._marker = Path(marker)
        self._left: set[str] = set()
        self._has_failure = False
        self._holds_nothing = True

    def pytest_collection_finish(self, session: Any) -> None:
        self._left = {item.nodeid for item in session.items if str(getattr(item, "path", "")) in self._files}

    def pytest_fixture_setup(self, fixturedef: Any) -> None:
        self._holds_nothing &= fixturedef.scope not in ("session", "package") or _is_harmless(fixturedef.func)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._has_failure |= report.failed and report.nodeid in self._left

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Generator[None, Any, None]:
        yield
        is_last = self._left == {item.nodeid}
        self._left.discard(item.nodeid)
        if is_last and nextitem and self._has_failure and self._may_wait(item.config):
            parent = getppid()
            self._marker.touch()
            while self._marker.exists() and getppid() == parent:
                sleep(0.05)

    def _may_wait(self, config: Any) -> bool:
        hooks = (*config.hook.pytest_sessionfinish.get_hookimpls(), *config.hook.pytest_unconfigure.get_hookimpls())
        is_alone = not (hasattr(config, "workerinput") or config.option.basetemp or has_children())
        return is_alone and self._holds_nothing and all(_is_harmless(hook.function) for hook in hooks)


def _is_harmless(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).startswith(_HARMLESS)
