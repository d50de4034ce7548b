"""Reads import statements."""

import ast
from collections.abc import Iterator
from posixpath import dirname

from backport_validators.python.parsing import parse_module

Import = ast.Import | ast.ImportFrom


def absolute_name(written: str, package: str) -> str:
    """Returns the module that `from written import ...` means inside `package`."""
    name = written.lstrip(".")
    level = len(written) - len(name)
    if not level:
        return name
    parts = package.split(".")
    return ".".join(filter(None, [*parts[: max(len(parts) - level + 1, 0)], name]))


def written_imports(path: str, source: bytes) -> Iterator[tuple[str, list[str]]]:
    """Yields the module and the names of each import in a file that parses. A plain `import` has "" for its module."""
    package, module = dirname(path).replace("/", "."), parse_module(source)
    waiting: list[ast.AST] = [module] if module else []
    for node in waiting:
        if isinstance(node, Import):
            yield absolute_name(_origin(node), package), [alias.name for alias in node.names if alias.name != "*"]
        for block in "body", "orelse", "finalbody", "handlers", "cases":
            waiting += getattr(node, block, ())


def bindings(statement: Import) -> Iterator[tuple[str, str, str]]:
    """Yields each imported name, what it stands for, and what is loaded. `import a.b` gives a, a and a.b."""
    origin = _origin(statement)
    for alias in statement.names:
        if origin:
            dotted = origin + alias.name if origin.endswith(".") else f"{origin}.{alias.name}"
            yield alias.asname or alias.name, dotted, dotted
        else:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name


def _origin(statement: Import) -> str:
    return "." * statement.level + (statement.module or "") if isinstance(statement, ast.ImportFrom) else ""
