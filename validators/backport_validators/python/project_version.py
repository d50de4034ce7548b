"""Reads the line in which a project declares its own version."""

import re
import tomllib

from packaging.version import InvalidVersion, Version

from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change

DECLARATION = re.compile(r"""(__version__(?:: str)?|\s*version|VERSION) *= *["']?([0-9][\w.+-]*)["']?,?\s*(?:#.*)?""")
_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")


def has_only_new_version(change: Change, path: str) -> bool:
    """Whether it is a packaging file in which only the project's version changes."""
    return path in _PACKAGING and change.written.get(path) == path and bump_in(change, path) is not None


def bump_in(change: Change, path: str) -> tuple[Version, Version] | None:
    """Returns the old version and the new, if one declaration of it is all that changes in the file."""
    if change.base.files[path].mode != change.head.files[path].mode or not path.endswith((".py", *_PACKAGING)):
        return None
    before, after = (to_text(tree.read([path]).get(path, b"")) for tree in (change.base, change.head))
    if before.count("\n") != after.count("\n"):
        return None
    differing = [pair for pair in zip(before.split("\n"), after.split("\n"), strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return None
    old, new = map(DECLARATION.fullmatch, differing[0])
    if not (old and new) or old[0].replace(old[2], new[2], 1) != new[0]:
        return None
    try:
        is_own = path in _PACKAGING or (path.endswith(".py") and old[1].startswith("__version__"))
        if path == "pyproject.toml":  # A dependency's table has a `version` too.
            is_own = (_declared(before), _declared(after)) == (old[2], new[2])
        return (Version(old[2]), Version(new[2])) if is_own else None
    except (InvalidVersion, tomllib.TOMLDecodeError):
        return None


def _declared(pyproject: str) -> object:
    table = tomllib.loads(pyproject)
    return table.get("project", {}).get("version") or table.get("tool", {}).get("poetry", {}).get("version")
