"""Writes what pytest does to a file, a line for each event, so that a crash loses nothing.

Under pytest-xdist each worker writes its own events. What writes them is imported by name, because tests patch
`os` and `json`.
"""

from __future__ import annotations

import ast
import builtins
import functools
import os
import re
import time
import traceback
from collections.abc import Generator
from json import dumps, loads
from os import write
from os.path import relpath
from pathlib import Path
from typing import Any

import pytest
from backport_torch_state import TorchState  # type: ignore[import-not-found]

_OUTPUT_LINES = 120
_PASSING_VALUE = re.compile(r"0x[0-9a-f]{6,}|pytest-\d+")
_now = time.time  # Tests freeze the clock.


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    if _request().get("order") == "exact" and hasattr(config.option, "numprocesses"):
        config.option.numprocesses = 0  # xdist's workers would share the tests out.
    yield


def pytest_configure(config: Any) -> None:
    request = _request()
    if request:
        config.pluginmanager.register(Recorder(config, **request), "backport-recorder")


def _request() -> dict[str, Any]:
    path = os.environ.get("BACKPORT_PYTEST")
    return loads(Path(path).read_text()) if path else {}


def _path(node: Any) -> object:
    return getattr(node, "path", None) or node.fspath  # pytest 6 has no `path`.


def _holders(test_id: str) -> set[str]:
    """The id, and each function, class, file and folder that it is in."""
    file, separator, inner = test_id.partition("::")
    bare = file + separator + inner.partition("[")[0]
    return {test_id, bare, *(bare[: match.start()] for match in re.finditer("::|/", bare))}


class Recorder:
    """A test is kept when each of the `filters` names it or something that it is in, unless its file is `done`.

    The `order` is "usual", "ranked" by the files of the last filter, or "exact": only that filter's tests.
    """

    def __init__(
        self,
        config: Any,
        root: str,
        events: str,
        filters: list[list[str]],
        partial: bool,
        order: str,
        done: list[str],
        share: Any,
    ) -> None:
        self._order = order
        self._ranks = {entry: rank for rank, entry in enumerate(filters[-1] if filters else ())}
        self._done = set(done)
        self._share_files, self._all_but = set(share[0]), share[1]
        self._usual_places: dict[str, int] = {}
        self._process = os.getpid()
        self._torch = TorchState()
        self._config = config
        self._partial = partial
        self._root = root
        self._events = os.open(events, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        self._filters = [set(each) for each in filters]
        self._on_the_way = [{holder for entry in each for holder in _holders(entry)} for each in filters]
        self._ids: dict[str, str] = {}

    def _write(self, event: str, **facts: Any) -> None:
        write(self._events, (dumps({"event": event, **facts}) + "\n").encode())

    def _relative(self, path: object) -> str:
        return relpath(str(path), self._root)

    def _id(self, node: Any) -> str:
        """From the side's root, wherever pytest's rootdir is, and the same on both sides."""
        inner = node.nodeid.partition("::")[2].replace(self._root, "")
        return self._relative(_path(node)) + (f"::{inner}" if inner else "")

    def _ignore(self, path: object) -> bool | None:
        relative = self._relative(path)
        if relative == "." or os.path.basename(relative) == "__init__.py":
            return None
        holders = _holders(relative)
        for kept, on_the_way in zip(self._filters, self._on_the_way):
            if relative not in on_the_way and not holders & kept:
                return True
        return None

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
        self._torch.note(self._id(collector) if ours and isinstance(collector, pytest.File) else "")
        if ours:
            error = getattr(getattr(report, "call", None), "excinfo", None)
            self._write(
                "result", id=self._id(collector), **self._describe(report, "collect", self._cause(error, collector))
            )

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        items[:] = [item for item in items if self._keeps(self._id(item))]
        collected = {id(item): place for place, item in enumerate(items)}
        yield
        # Only now, so that a shard knows which tests the others have.
        foreign = [item for item in items if (self._relative(_path(item)) in self._share_files) == self._all_but]
        for item in foreign:
            self._write("elsewhere", id=self._id(item))
        if foreign:
            left_out = set(map(id, foreign))
            items[:] = [item for item in items if id(item) not in left_out]
        places = [collected.get(id(item), -1) for item in items]
        if self._order == "exact":
            items.sort(key=lambda item: self._ranks.get(self._id(item), -1))
        elif self._order == "ranked" and places == sorted(places):  # Another plugin's order stands.
            self._usual_places = {item.nodeid: place for place, item in enumerate(items)}
            items.sort(key=lambda item: self._ranks.get(self._relative(_path(item)), -1))

    def _keeps(self, test_id: str) -> bool:
        if test_id.partition("::")[0] in self._done or (self._order == "exact" and test_id not in self._ranks):
            return False
        return all(_holders(test_id) & kept for kept in self._filters)

    def pytest_collection_finish(self, session: Any) -> None:
        self._ids = {item.nodeid: self._id(item) for item in session.items}
        self._torch.note("")
        for nodeid in sorted(self._ids, key=lambda each: self._usual_places.get(each, 0)):
            self._write("collected", id=self._ids[nodeid])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if nodeid in self._ids:
            self._write("start", id=self._ids[nodeid], time=_now(), process=self._process, leaks=self._torch.leaks)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid in self._ids:
            self._torch.note(self._ids[nodeid])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Generator[None, Any, None]:
        report = (yield).get_result()
        report.backport_cause = self._cause(call.excinfo, item)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.nodeid in self._ids:
            facts = self._describe(report, report.when, getattr(report, "backport_cause", {}))
            self._write("result", id=self._ids[report.nodeid], **facts)

    def pytest_sessionfinish(self) -> None:
        if not hasattr(self._config, "workerinput"):
            self._write("finish")

    def _describe(self, report: Any, phase: str, cause: dict[str, Any]) -> dict[str, Any]:
        facts = {"phase": phase, "outcome": report.outcome}
        if report.skipped and hasattr(report, "wasxfail"):
            facts["message"] = f"Expected to fail. {report.wasxfail}".strip()
        elif report.skipped:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
            facts["message"] = str(reason).replace("Skipped: ", "", 1)
        elif report.failed:
            lines = report.longreprtext.strip().splitlines() or [""]
            facts.update(message=lines[-1], output="\n".join(lines[-_OUTPUT_LINES:]))
            facts.update(cause)
            if hasattr(report, "context"):
                facts["subtest"] = self._on_any_side(repr(report.context))
        return facts

    def _on_any_side(self, text: str) -> str:
        return _PASSING_VALUE.sub("", text.replace(self._root, ""))

    def _cause(self, info: Any, node: Any) -> dict[str, Any]:
        """The exception's type and the project's failing statements, which say how a test fails without its values."""
        if info is None:
            return {}
        error = info.value
        while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
            error = error.__cause__
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename.startswith(self._root + os.sep)]
        kind = type(error).__name__
        examples = _failed_examples(error)
        message = f"{kind}: {examples[0]}" if examples else _message(error)
        # The product's inner frames are left out, so that an old failure survives a refactoring.
        file, function = str(_path(node)), getattr(node, "originalname", None)
        telling = own[:1] + [frame for frame in own if frame.filename == file or frame.name == function] + own[-1:]
        statements = examples or list(dict.fromkeys(map(_statement, telling)))
        return {
            "message": message,
            "error": " ".join([kind, *(type(each).__name__ for each in getattr(error, "exceptions", ()))]),
            "statements": statements or [self._on_any_side(message)],
            # The test asked for something that this side does not have, before it tested anything.
            "missing": kind == "FixtureLookupError"
            or (kind == "Failed" and "not natively supported" in message)
            or (isinstance(error, ImportError) and len({frame.filename for frame in own}) <= 1),
            # Whether these are the test's fault or the product's depends on where they were raised.
            "no_name": _lacks_name(error, frames, own),
            "no_file": f"{error.filename or error}" if isinstance(error, FileNotFoundError) else "",
            "raised_in": next((self._relative(each.filename) for each in own[::-1] if each.name != "__getattr__"), ""),
        }


def _lacks_name(error: BaseException, frames: list[traceback.FrameSummary], own: list[traceback.FrameSummary]) -> bool:
    if not isinstance(error, AttributeError):
        return False
    # None or a list where an object was due is a wrong result, not a name that is yet to come.
    holder = re.match(r"AttributeError: '(\w+)' object has no attribute", _message(error))
    if holder and (holder[1] == "NoneType" or hasattr(builtins, holder[1])):
        return False
    last = [frame for frame in frames if frame.name != "__getattr__"][-1]
    return last in own or last.filename.endswith(("/mock.py", "/monkeypatch.py"))


def _failed_examples(error: BaseException) -> list[str]:
    if type(error).__module__ not in ("doctest", "_pytest.doctest"):
        return []
    return [each.example.source.strip() for each in getattr(error, "failures", [error]) if hasattr(each, "example")]


def _message(error: BaseException) -> str:
    kind = type(error).__name__
    try:
        text = f"fixture '{error.argname}' not found" if kind == "FixtureLookupError" else str(error)  # type: ignore[attr-defined]
    except Exception:
        text = ""
    first_line = text.strip().partition("\n")[0]
    return f"{kind}: {first_line}" if first_line else kind


def _statement(frame: traceback.FrameSummary) -> str:
    """The whole statement, where it spans lines, without its layout or comments."""
    statement = _simple_statements(frame.filename).get(frame.lineno or 0)
    return ast.dump(statement) if statement else frame.line or ""


@functools.lru_cache(maxsize=64)
def _simple_statements(path: str) -> dict[int, ast.stmt]:
    try:
        tree = ast.parse(Path(path).read_bytes())
    except Exception:  # The test may have patched anything.
        return {}
    simple = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and not hasattr(node, "body")]
    return {line: node for node in simple for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)}
