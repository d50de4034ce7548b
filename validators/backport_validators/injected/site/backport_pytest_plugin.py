"""Writes what pytest does to a file, a line for each event, so that a crash loses nothing.

JUnit XML would not do: a crash leaves none, and it does not give the failing statement.
Under pytest-xdist each worker writes its own events. What writes them is imported by name, because tests patch
`os` and `json`.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Generator
from json import dumps, loads
from os import write
from os.path import relpath
from pathlib import Path
from typing import Any

import backport_import_watch as imports  # type: ignore[import-not-found]
import pytest
from backport_pytest_failures import describe_cause, shortened, without_varying_parts  # type: ignore[import-not-found]
from backport_pytest_filter import ItemFilter  # type: ignore[import-not-found]
from backport_pytest_gc import FewerCollections, collect_rarely  # type: ignore[import-not-found]
from backport_torch_state import TorchState  # type: ignore[import-not-found]

_OUTPUT_LINES = 120
_now = time.time  # Tests freeze the clock.


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    if _request() and _request()["recorder"]["choice"]["order"] == "exact" and hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0  # xdist's workers would share the tests out.
    yield


def pytest_configure(config: Any) -> None:
    request = _request()
    if request:
        recorder = Recorder(config, **request["recorder"])
        config.pluginmanager.register(recorder, "backport-recorder")
        config.pluginmanager.register(FewerCollections(request["judges_exit"]), "backport-gc")
        if _lines() and _lines().calls:
            from backport_pytest_owners import Owners  # type: ignore[import-not-found]

            config.pluginmanager.register(Owners(_lines(), recorder._id), "backport-owners")
    if imports.active:
        config.pluginmanager.register(ImportStages(), "backport-imports")
    if request and _lines() and sys.version_info < (3, 12):
        config.pluginmanager.register(Untraced(), "backport-untraced")


def _request() -> dict[str, Any]:
    path = os.environ.get("BACKPORT_PYTEST")
    return loads(Path(path).read_text()) if path else {}


if "BACKPORT_PYTEST" in os.environ:
    collect_rarely()
if "BACKPORT_RECORD_IMPORTS" in os.environ:  # It is taken out, so that no other process records.
    from backport_import_recorder import ImportRecorder  # type: ignore[import-not-found]

    ImportRecorder(os.environ.pop("BACKPORT_RECORD_IMPORTS"))
if imports.active:
    imports.active.remember_state()


class ImportStages:
    """Tells whoever watches the imports how far the start has come."""

    def pytest_itemcollected(self) -> None:
        if imports.active:
            imports.active.first_file_is_collected()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        if imports.active:
            imports.active.tests_begin()


def _path(node: Any) -> object:
    return getattr(node, "path", None) or node.fspath  # pytest 6 has no `path`.


def _lines() -> Any:
    return getattr(sys.modules.get("backport_line_recorder"), "recorder", None)


class Untraced:
    """Records no lines while pytest makes, sorts and reports its tests."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, None]:
        yield from _lines().paused()

    pytest_collection_modifyitems = pytest_runtest_makereport = pytest_runtest_logreport = pytest_pycollect_makeitem


class Recorder:
    def __init__(self, config: Any, root: str, events: str, partial: bool, choice: dict[str, Any]) -> None:
        self._filter = ItemFilter(**choice)
        self._usual_places: dict[str, int] = {}
        self._process = os.getpid()
        self._torch = TorchState()
        self._config = config
        self._partial = partial
        self._root = root
        self._events = os.open(events, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._paths: dict[object, str] = {}
        self._ids: dict[str, str] = {}
        self._lines = _lines()
        self._compared: list[object] = []
        self._has_passed = False  # whether the current test has, in every phase so far

    def _write(self, event: str, **facts: Any) -> None:
        write(self._events, (dumps({"event": event, **facts}) + "\n").encode())

    def _relative(self, path: object) -> str:
        if path not in self._paths:
            self._paths[path] = relpath(str(path), self._root)
        return self._paths[path]

    def _id(self, node: Any) -> str:
        """Returns a test's id from the side's root, so that it is the same on both sides wherever rootdir is."""
        inner = node.nodeid.partition("::")[2].replace(self._root, "")
        return self._relative(_path(node)) + (f"::{inner}" if inner else "")

    def _ignore(self, path: object) -> bool | None:
        return self._filter.ignores(self._relative(path)) or None  # False would overrule pytest's settings.

    if int(pytest.__version__.partition(".")[0]) >= 7:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            return self._ignore(collection_path)

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path: object) -> bool | None:  # type: ignore[misc]
            return self._ignore(path)

    def pytest_sessionstart(self) -> None:
        coverage = self._config.pluginmanager.get_plugin("_cov")
        if coverage and self._partial:
            coverage.options.cov_fail_under = 0  # The threshold is meant for the whole suite.

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        ours = collector is not collector.session and not self._ignore(_path(collector))
        self._torch.charge_to(self._id(collector) if ours and isinstance(collector, pytest.File) else "")
        if ours:
            error = getattr(getattr(report, "call", None), "excinfo", None)
            facts = self._describe(report, "collect", self._cause(error, collector))
            self._write("result", id=self._id(collector), **facts)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        items[:] = [item for item in items if self._filter.keeps(self._id(item))]
        collected = {id(item): place for place, item in enumerate(items)}
        yield
        spared = self._filter.spared(self._root)
        needed = [item for item in items if spared.isdisjoint([self._relative(_path(item)), self._id(item)])]
        if len(needed) < len(items):
            self._write("spared")
            items[:] = needed
        # Only now, so that a shard knows which tests the others have.
        for test_id in filter(self._filter.is_another_shards, map(self._id, items)):
            self._write("elsewhere", id=test_id)
        items[:] = [item for item in items if not self._filter.is_another_shards(self._id(item))]
        places = [collected.get(id(item), -1) for item in items]
        ranked = self._filter.order == "ranked" and places == sorted(places)  # Another plugin's order stands.
        if ranked:
            self._usual_places = {item.nodeid: place for place, item in enumerate(items)}
        if ranked or self._filter.order == "exact":
            items.sort(key=lambda item: self._filter.rank(self._id(item)))

    def pytest_deselected(self, items: list[Any]) -> None:
        for function in {self._id(item).partition("[")[0] for item in items if isinstance(item, pytest.Item)}:
            self._write("deselected", id=function)

    def pytest_collection_finish(self, session: Any) -> None:
        self._ids = {item.nodeid: self._id(item) for item in session.items}
        self._torch.charge_to("")
        for nodeid in sorted(self._ids, key=lambda nodeid: self._usual_places.get(nodeid, 0)):
            self._write("collected", id=self._ids[nodeid])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._ids:
            self._write("start", id=self._ids[nodeid], time=_now(), process=self._process, leaks=self._torch.leaks)
            self._has_passed = True
            if self._lines:
                self._lines.begin_test(self._ids[nodeid])

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid in self._ids:
            self._torch.charge_to(self._ids[nodeid])
            if self._lines:
                if self._has_passed and self._filter.order != "exact":  # A rerun must tell all that each test runs.
                    self._lines.stop_watching_what_ran()
                self._lines.begin_test("")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        report.backport_cause = self._cause(call.excinfo, item)
        self._compared = []

    def pytest_assertrepr_compare(self, left: object, right: object) -> None:
        """Keeps a failed comparison's values, whose middle pytest's own message leaves out."""
        self._compared = [left, right]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.nodeid in self._ids:
            self._has_passed &= report.passed
            facts = self._describe(report, report.when, getattr(report, "backport_cause", {}))
            self._write("result", id=self._ids[report.nodeid], seconds=report.duration, **facts)

    def pytest_sessionfinish(self) -> None:
        if not hasattr(self._config, "workerinput"):
            self._write("finish")

    def _describe(self, report: Any, phase: str, cause: dict[str, Any]) -> dict[str, Any]:
        facts = {"phase": phase, "outcome": report.outcome}
        if report.skipped and hasattr(report, "wasxfail"):
            facts["message"] = f"Expected to fail. {report.wasxfail}".strip()
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
            facts["message"] = shortened(str(reason).replace("Skipped: ", "", 1))
        elif report.failed:
            lines = [shortened(line) for line in report.longreprtext.strip().splitlines()[-_OUTPUT_LINES:] or [""]]
            facts.update(message=lines[-1], output="\n".join(lines))
            facts.update(cause)
            if hasattr(report, "context"):
                facts["subtest"] = without_varying_parts(repr(report.context), self._root)
        return facts

    def _cause(self, info: Any, node: Any) -> Any:
        function = getattr(node, "originalname", None)
        return describe_cause(info, self._root, str(_path(node)), function, self._compared) if info else {}
