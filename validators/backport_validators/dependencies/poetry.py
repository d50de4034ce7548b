"""Rewrites Poetry's own notation as standard requirements."""

import re
from collections.abc import Iterator
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

_CLAUSE = re.compile(r"(\^|~=?|[<>=!]=*)?\s*([\w*][^\s,]*)")


def poetry_requirements(name: str, value: Any) -> Iterator[tuple[str, bool]]:
    """Yields each requirement of one entry, and whether it is optional."""
    for entry in value if isinstance(value, list) else [value]:
        table = {"version": entry} if isinstance(entry, str) else entry
        if "path" in table:
            continue
        extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
        wanted = poetry_specifier(table.get("version", "*"))
        if "git" in table:
            revision = table.get("rev") or table.get("tag") or table.get("branch")
            wanted = f" @ git+{table['git']}{f'@{revision}' if revision else ''}"
        elif "url" in table:
            wanted = f" @ {table['url']}"
        pythons = SpecifierSet(poetry_specifier(table.get("python", "*")))
        markers = sorted(f"python_full_version {clause.operator} '{clause.version}'" for clause in pythons)
        markers += [f"sys_platform == '{table['platform']}'"] if "platform" in table else []
        markers += [f"({table['markers']})"] if "markers" in table else []
        yield f"{name}{extras}{wanted}{' ; ' if markers else ''}{' and '.join(markers)}", bool(table.get("optional"))


def poetry_specifier(constraint: str) -> str:
    """Returns such as ">=1.2,<2" for "^1.2". Alternatives become the one range that spans them."""
    first, *others = (list(_clauses(part)) for part in re.split(r"\|\|?", constraint))
    if not others:
        return ",".join(first)
    lowest = [clause.replace("==", ">=").removesuffix(".*") for clause in first if clause.startswith((">", "=="))]
    return ",".join([*lowest, *(clause for clause in others[-1] if clause.startswith("<"))])


def _clauses(constraint: str) -> Iterator[str]:
    for operator, version in _CLAUSE.findall(constraint):
        if operator in ("^", "~"):
            version = version.removesuffix(".*")
            release = Version(version).release
            significant = next((index for index, number in enumerate(release) if number), len(release) - 1)
            kept = significant if operator == "^" else min(1, len(release) - 1)
            yield from (f">={version}", f"<{'.'.join(map(str, [*release[:kept], release[kept] + 1]))}")
        elif version != "*":
            yield f"{'==' if operator in ('', '=') else operator}{version}"
