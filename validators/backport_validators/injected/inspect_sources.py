"""Compiles Python files and, given pyflakes, lists their undefined names and their imports.

usage: inspect_sources.py REQUEST.json RESULT.json
"""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import json
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NAME_FAULTS = ("UndefinedName", "UndefinedLocal", "UndefinedExport")
_EXCUSED = re.compile(r"#\s*noqa(?!:)|#\s*noqa:.*\bF82[123]\b", re.IGNORECASE)
_EXCUSED_FILE = re.compile(r"^#\s*(?:ruff|flake8):\s*noqa(?:\s*$|:.*\bF821\b)", re.IGNORECASE | re.MULTILINE)
_GUARDS = re.compile(r"\b(?:ImportError|ModuleNotFoundError|Exception|BaseException)\b")


def load_checker(folder: str) -> Any:
    """Imports pyflakes from `folder` without exposing the other packages there."""
    spec = importlib.machinery.PathFinder.find_spec("pyflakes", [folder])
    assert spec
    assert spec.loader
    sys.modules["pyflakes"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["pyflakes"])
    return importlib.import_module("pyflakes.checker").Checker


def imports(node: ast.AST) -> Iterator[tuple[int, str, list[str]]]:
    """Yields the line, module and names of each import whose failure the code does not expect."""
    for field in ("body", "handlers", "orelse", "finalbody", "cases"):
        if field == "body" and _expects_failure(node):
            continue
        for child in getattr(node, field, ()):
            if isinstance(child, ast.Import):
                yield from ((child.lineno, alias.name, []) for alias in child.names)
            elif isinstance(child, ast.ImportFrom):
                yield child.lineno, "." * child.level + (child.module or ""), [alias.name for alias in child.names]
            else:
                yield from imports(child)


def _expects_failure(node: ast.AST) -> bool:
    if isinstance(node, ast.Try):
        swallowing = [handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise)]
        return any(handler.type is None or _GUARDS.search(ast.dump(handler.type)) for handler in swallowing)
    return isinstance(node, ast.With) and any(_GUARDS.search(ast.dump(item.context_expr)) for item in node.items)


def inspect(path: str, checker: Any) -> dict[str, Any]:
    content = Path(path).read_bytes()
    try:
        compile(content, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        message = getattr(error, "msg", str(error))
        return {"syntax": [getattr(error, "lineno", 0) or 0, message, (getattr(error, "text", "") or "").strip()]}
    if checker is None:
        return {}
    tree = ast.parse(content, path)
    text = content.decode("utf-8-sig", "replace")
    lines = re.split(r"\r\n|\r|\n", text)
    messages = [] if _EXCUSED_FILE.search(text) else checker(tree, filename=path).messages
    undefined = [
        (message.lineno, message.message_args[0])
        for message in messages
        if type(message).__name__ in _NAME_FAULTS and not _EXCUSED.search(lines[message.lineno - 1])
    ]
    return {"undefined": sorted(undefined), "imports": list(imports(tree))}


def main(request_path: str, result_path: str) -> None:
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(10_000)
    request = json.loads(Path(request_path).read_text())
    checker = load_checker(request["pyflakes"]) if request["pyflakes"] else None
    Path(result_path).write_text(json.dumps({path: inspect(path, checker) for path in request["paths"]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
