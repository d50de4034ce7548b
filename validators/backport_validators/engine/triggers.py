"""`paths`: the files whose change makes a check run."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from posixpath import normpath

from backport_validators.system.git_trees import Change, is_within


def first_trigger(patterns: Sequence[str], paths: Iterable[str]) -> str | None:
    """A `*` also matches a slash, so a pattern errs towards running the check."""
    globs = [normpath(pattern).replace("**/", "*") for pattern in patterns]
    return next((path for path in paths if any(_matches(path, glob) for glob in globs)), None)


def idle_patterns(patterns: Sequence[str], change: Change) -> list[str]:
    """Those that match no file at all. A misspelt one would switch its check off unseen."""
    trees = [change.head, change.base, *([change.upstream] if change.upstream else [])]
    return [each for each in patterns if not any(first_trigger([each], tree.files) for tree in trees)]


def _matches(path: str, glob: str) -> bool:
    return is_within(path, glob) or fnmatchcase(path, glob) or fnmatchcase(path, f"{glob}/*")
