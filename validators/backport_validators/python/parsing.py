"""Parses the project's Python with our own interpreter, which may be older."""

import ast
import warnings
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

T = TypeVar("T")
_silencing = Lock()  # The filters of `warnings` are shared by all threads.


def parse_quietly(parse: Callable[[bytes, str, str], T], source: bytes) -> T | None:
    """Returns what `parse` makes of the source, or None if it has conflict markers or is for another Python."""
    with _silencing, warnings.catch_warnings(action="ignore"):
        try:
            return parse(source, "<source>", "exec")
        except (SyntaxError, ValueError, RecursionError):
            return None


def parse_module(source: bytes) -> ast.Module | None:
    return parse_quietly(lambda text, name, _: ast.parse(text, name), source)
