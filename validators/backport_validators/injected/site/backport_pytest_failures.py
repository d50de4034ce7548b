"""Says how a test failed, in terms that are the same on both sides."""

from __future__ import annotations

import ast
import builtins
import functools
import os
import re
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from os.path import relpath
from pathlib import Path
from typing import Any

_VARYING_VALUE = re.compile(r"0x[0-9a-f]{6,}|pytest-\d+")
_VARYING_IN_MESSAGE = re.compile(
    r"""
      (?<=\.\.\.)x?[0-9a-f]+(?=>) | \bid='\d+'                    # a shortened address, and a mock's
    | (?<![\w/.-])(?=[\w.-]*/)[\w/.-]*\.\.\.[\w/.-]*              # a shortened path, which may hold half of the root
    | \bpopen-gw\d+/ | (?<=/)tmp[a-z0-9_]{8}\b                    # temporary paths
    | (?<=\.py):\d+ | (?<=\.py",\ line\ )\d+ | (?<=\.py,\ line\ )\d+
    | \b\d{4}-\d\d-\d\d[T\ ]\d\d:\d\d:\d\d(?:[.,]\d+)?            # timestamps
    | (?<![\w.])1[6-9]\d{8}\.\d+
    | \b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b
    | \b(?:pid|PID)[ =:]+\d+
    """,
    re.VERBOSE,
)
_LONGEST_LINE = 2_000
_MOST_CAUSES = 10


def without_varying_parts(text: str, root: str) -> str:
    return _VARYING_VALUE.sub("", text.replace(root, ""))


def shortened(line: str) -> str:
    """Cuts a long line short at a space, because redaction would not recognise a secret that was cut in two."""
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE].rpartition(" ")[0] + " …"


def describe_cause(info: Any, root: str, file: str, function: str | None, compared: list[object]) -> dict[str, Any]:
    """Returns the exception's type and the project's failing statements, and its message: how a test fails."""
    error = info.value
    while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(root + os.sep)]
    kind = type(error).__name__
    examples = _failed_examples(error)
    message = f"{kind}: {examples[0]}" if examples else _message(error)
    # The product's inner frames are left out, so that an old failure survives a refactoring.
    relevant = own[:1] + [frame for frame in own if frame.filename == file or frame.name == function] + own[-1:]
    statements = examples or list(dict.fromkeys(map(_statement, relevant)))
    return {
        "message": message,
        "whole_message": _whole_message(error, root, compared),
        "failed_import": _failed_import(error, root),
        "error": " ".join([kind, *(type(inner).__name__ for inner in getattr(error, "exceptions", ()))]),
        "statements": statements or [without_varying_parts(message, root)],
        # The test asked for something that this side does not have, before it tested anything.
        "missing": kind == "FixtureLookupError"
        or (kind == "Failed" and "not natively supported" in message)
        or (isinstance(error, ImportError) and len({frame.filename for frame in own}) <= 1),
        # Whether these are the test's fault or the product's depends on where they were raised.
        "no_name": _lacks_name(error, frames, own),
        "no_file": f"{error.filename or error}" if isinstance(error, FileNotFoundError) else "",
        "raised_in": next((relpath(frame.filename, root) for frame in own[::-1] if frame.name != "__getattr__"), ""),
    }


def _whole_message(error: BaseException, root: str, compared: list[object]) -> str:
    """Returns what the exception and its causes say, without what surely varies, or both ends of that if it is long."""
    text = "\n".join(islice(_messages(error), _MOST_CAUSES))
    if isinstance(error, AssertionError) and "..." in text:
        with suppress(Exception):  # The repr of an item may fail.
            text += "".join(f"\n{value!r}" for value in compared if type(value) in (str, bytes, list, tuple, dict))
    text = text.replace(root, "")
    if len(text) > 2 * _LONGEST_LINE:
        text = f"{shortened(text)}\n{text[-_LONGEST_LINE:].partition(' ')[2]}"
    if tempfile.tempdir:  # Each side may have its own.
        text = text.replace(os.fsdecode(tempfile.tempdir) + os.sep, "<tmp>/")
    return _VARYING_VALUE.sub("", _VARYING_IN_MESSAGE.sub("", text))


def _messages(error: Any) -> Iterator[str]:
    if _failed_examples(error):
        for failure in getattr(error, "failures", [error]):
            yield failure.got if hasattr(failure, "got") else repr(failure.exc_info[1])
        return
    yield f"{type(error).__name__}: {_text(error)}"
    for inner in [*getattr(error, "exceptions", ()), error.__cause__]:
        if isinstance(inner, BaseException) and inner is not error:
            yield from _messages(inner)


def _failed_import(error: BaseException, root: str) -> str:
    """Returns the module that the project's code was importing, if the error arose in that import."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    beyond = list(takewhile(lambda frame: not frame.f_code.co_filename.startswith(root + os.sep), frames[::-1]))
    loading = [frame for frame in beyond if frame.f_code.co_name == "<module>"]
    if loading:
        return str(loading[-1].f_globals.get("__name__", ""))
    return (error.name or "") if isinstance(error, ImportError) else ""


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
    failures: Any = getattr(error, "failures", [error])
    return [failure.example.source.strip() for failure in failures if hasattr(failure, "example")]


def _message(error: BaseException) -> str:
    kind = type(error).__name__
    first_line = shortened(_text(error).partition("\n")[0])
    return f"{kind}: {first_line}" if first_line else kind


def _text(error: Any) -> str:
    if type(error).__name__ == "FixtureLookupError":
        return f"fixture '{error.argname}' not found"
    try:
        return str(error).strip()
    except Exception:
        return ""


def _statement(frame: traceback.FrameSummary) -> str:
    """Returns the whole failing statement, even if it spans lines, without its layout or comments."""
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
