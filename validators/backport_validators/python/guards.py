"""Finds the lines that a module expects to fail, or runs only where they work."""

import ast
import re
from collections.abc import Sequence

_EXPECTED = re.compile(r"Error|Exception")
_FEATURE_TEST = re.compile(r"version|\bPY_?\d|\bpy_?3|TYPE_CHECKING|hasattr|getattr|signature", re.IGNORECASE)


def guarded_lines(module: ast.Module) -> set[int]:
    """Returns the lines under a `try` that goes on after an error, `pytest.raises`, or a test for a feature."""
    lines: set[int] = set()
    for node in ast.walk(module):
        if guarded := _guarded_by(node):
            lines.update(range(guarded[0].lineno, (guarded[-1].end_lineno or 0) + 1))
    return lines


def _guarded_by(node: ast.AST) -> Sequence[ast.stmt | ast.expr]:
    if isinstance(node, ast.Try):
        # `except Exception` around a long body hides a broken line, and does not make it work.
        caught = r"Import|ModuleNotFound|Attribute|Name|Type" if len(node.body) > 2 else _EXPECTED
        going_on = (handler for handler in node.handlers if not isinstance(handler.body[-1], ast.Raise))
        expects = any(re.search(caught, ast.unparse(each.type) if each.type else "Exception") for each in going_on)
        return node.body if expects else []
    if isinstance(node, ast.With):
        return node.body if any(_EXPECTED.search(ast.unparse(item.context_expr)) for item in node.items) else []
    if isinstance(node, ast.If) and _FEATURE_TEST.search(ast.unparse(node.test)):
        return [*node.body, *node.orelse]
    if isinstance(node, ast.IfExp) and _FEATURE_TEST.search(ast.unparse(node.test)):
        return [node]
    return []
