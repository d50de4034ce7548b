"""Finds the files that import a name which the series takes out of its module."""

import re
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename

from backport_validators.python.imports import written_imports
from backport_validators.system.git_trees import Change

# One level of indentation takes in what `if` and `try` define. Too many names only cost time.
_DEFINED = re.compile(r"^(?: {4}|\t)?(?:(?:async +def|def|class) +(\w+)|(\w+(?:, *\w+)*) *[:=])|\bas +(\w+)", re.M)
_WORD = re.compile(r"\w+")


def importers_of_removed_names(change: Change) -> Iterator[str]:
    removed = _removed_names(change)
    if not removed:
        return
    head = change.head
    search = ("grep", "-lzwF", "--no-color", "--full-name", "-f", "-", head.commit, "--", ":/*.py")
    found = head.git.run(*search, stdin="".join(f"{name}\n" for name in removed), ok=(0, 1)).text
    for path, content in head.read(match.partition(":")[2] for match in found.split("\0")).items():
        imports = written_imports(path, content.decode(errors="replace"))
        if any(module.rpartition(".")[2] in removed.get(name, ()) for module, names in imports for name in names):
            yield path


def _removed_names(change: Change) -> dict[str, set[str]]:
    """Returns each removed name, with the last part of the name of each module that loses it."""
    paths = [path for path, old in change.written.items() if old == path and path.endswith(".py")]
    heads = change.head.read(paths)
    removed = defaultdict(set)
    for path, content in change.base.read(paths).items():
        before = content.decode(errors="replace")
        defined = {name for groups in _DEFINED.findall(before) for name in _WORD.findall(" ".join(groups))}
        defined.update(name for _, names in written_imports(path, before) for name in names)
        for name in defined.difference(_WORD.findall(heads.get(path, b"").decode(errors="replace"))):
            if name.isidentifier():
                removed[name].add(basename(path.removesuffix(".py").removesuffix("/__init__")))
    return removed
