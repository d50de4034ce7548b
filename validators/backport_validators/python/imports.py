"""Finds import statements by pattern. That is ten times as fast as parsing, and errs towards finding too much."""

import re
from collections.abc import Iterator
from posixpath import dirname

_IMPORT = re.compile(r"import\b[ \t]*(\((?:[^)#]+|#[^\n]*)*+\)|[^\n;#]*)")
_FROM = re.compile(r"\bfrom[ \t]*([\w.]+)[ \t]*$")
_COMMENT = re.compile(r"#[^\n]*")
_IMPORTED = re.compile(r"(?:^|,)[\s(]*+([\w.]+|\*)(?:\s+as\s+(\w+))?")


def absolute_name(written: str, package: str) -> str:
    """Returns the module that `from written import ...` means inside `package`."""
    name = written.lstrip(".")
    level = len(written) - len(name)
    if not level:
        return name
    parts = package.split(".")
    return ".".join(filter(None, [*parts[: max(len(parts) - level + 1, 0)], name]))


def written_imports(path: str, source: str) -> Iterator[tuple[str, list[str]]]:
    """Yields the module and the names of each import statement. A plain `import` has "" for its module."""
    package = dirname(path).replace("/", ".")
    for origin, names in _statements(source):
        yield absolute_name(origin, package), [name for name, _ in names if name != "*"]


def bindings(source: str) -> Iterator[tuple[str, str, str]]:
    """Yields each imported name, what it stands for, and what is loaded. `import a.b` gives a, a and a.b."""
    for origin, names in _statements(source):
        prefix = origin if origin.endswith(".") else f"{origin}."
        for name, alias in names:
            if origin:
                yield alias or name, prefix + name, prefix + name
            else:
                top = name.partition(".")[0]
                yield alias or top, name if alias else top, name


def _statements(source: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    if "\\" in source:
        source = source.replace("\\\r\n", " ").replace("\\\n", " ")
    for match in _IMPORT.finditer(source):
        start, listed = match.start(), match[1]
        origin = _FROM.search(source, max(source.rfind("\n", 0, start), start - 300, 0), start)
        yield origin[1] if origin else "", _IMPORTED.findall(_COMMENT.sub("", listed) if "#" in listed else listed)
