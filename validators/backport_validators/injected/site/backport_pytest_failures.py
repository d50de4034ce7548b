"""Says how a test failed, in terms that are the same on both sides."""

from __future__ import annotations

import ast
import builtins
import functools
import os
import re
import traceback
from os.path import relpath
from pathlib import Path
from typing import Any

_VARYING_VALUE = re.compile(r"0x[0-9a-f]{6,}|pytest-\d+")
_LONGEST_LINE = 2_000


def without_varying_parts(text: str, root: str) -> str:
    return _VARYING_VALUE.sub("", text.replace(root, ""))


def shortened(line: str) -> str:
    """Cuts a long line short at a space, because redaction would not recognise a secret that was cut in two."""
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE].rpartition(" ")[0] + " …"


def describe_cause(info: Any, root: str, file: str, function: str | None) -> dict[str, Any]:
    """Returns the exception's type and the project's failing statements: how a test fails, without its values."""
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
    try:
        text = f"fixture '{error.argname}' not found" if kind == "FixtureLookupError" else str(error)  # type: ignore[attr-defined]
    except Exception:
        text = ""
    first_line = shortened(text.strip().partition("\n")[0])
    return f"{kind}: {first_line}" if first_line else kind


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
