"""Finds in a failure's text the paths that the checkout has and a side lacks, so that `share` can be suggested."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, normpath

from backport_validators.system.git import Git
from backport_validators.system.git_trees import is_within
from backport_validators.workspace.shared_paths import lfs_files, pointed_digest

_SAYS_MISSING = re.compile(
    r"no such|not found|NotFound|not exist|n't exist|\.exists\b|\bis_?(?:file|dir)\b|ENOENT|missing|no module named"
    r"|not a (?:local|valid|dir|file)"
    r"|(?:cannot|can't|could ?n[o']t|unable to|failed to) (?:open|find|access|load|read)",
    re.IGNORECASE,
)
# A plain word is taken for a path only in quotes, or before a colon as in a shell's messages.
_PATH = re.compile(r"""(?<![\w./@+-])(?:[\w@+-]*[./][\w./@+-]+|(?<=['"`])[\w@+-]+(?=['"`])|[\w@+-]+(?=: ))""")
_PYTHON_MODULE = re.compile(r"No module named '?([\w.]+)")
_NODE_MODULE = re.compile(r"Cannot find (?:module|package) '(@?\w[\w.-]*)|([\w.-]{1,80}): (?:command )?not found")
# What a program says when it is given a pointer: the text itself, and the errors of pickle and safetensors.
_READ_A_POINTER = re.compile(r"git-lfs|invalid load key, 'v'|header ?too ?large", re.IGNORECASE)


class UnsharedPaths:
    def __init__(self, checkout: Path, ignored: Sequence[str], side: Git) -> None:
        self._checkout = checkout.resolve()
        self._ignored = ignored
        self._side = side

    def named_in(self, text: str) -> list[str]:
        """Returns the entries of `share` that would give the side what this failure says that it lacks."""
        entries = filter(None, map(self._entry_for, set(self._candidates(text))))
        pointers = [path for path in self._pointers if basename(path) in text]
        return sorted({*entries, *(pointers or (self._pointers if _READ_A_POINTER.search(text) else ()))})

    def _candidates(self, text: str) -> Iterator[str]:
        for line in filter(_SAYS_MISSING.search, text.replace(f"{self._side.folder}/", "./").splitlines()):
            yield from (normpath(word.rstrip(".") or ".") for word in _PATH.findall(line))
            for module in _PYTHON_MODULE.findall(line):
                yield from (module.replace(".", "/") + ending for ending in ("", ".py"))
            for package, program in _NODE_MODULE.findall(line):
                folders = (path for path in self._ignored if basename(path) == "node_modules")
                yield from (f"{folder}/{package or f'.bin/{program}'}" for folder in folders)

    def _entry_for(self, path: str) -> str | None:
        if path.startswith(("/", "../")) or os.path.exists(self._side.folder / path):
            return None
        if not os.path.exists(self._checkout / path):
            return None
        target = os.path.relpath(os.path.realpath(self._checkout / path), self._checkout)
        # If the side has the link, what it lacks is the target.
        wanted = target if os.path.islink(self._side.folder / path) else path
        entry = min((entry for entry in self._ignored if is_within(wanted, entry)), key=len, default=None)
        if entry is None or basename(entry) == "__pycache__" or (self._checkout / entry / "pyvenv.cfg").exists():
            return None
        return f"{entry}/" if (self._checkout / entry).is_dir() else entry

    @cached_property
    def _pointers(self) -> list[str]:
        """The side's LFS pointers whose content the checkout has."""
        pointers = (path for path in lfs_files(self._side) if pointed_digest(self._side.folder / path))
        return [path for path in pointers if (file := self._checkout / path).is_file() and not pointed_digest(file)]
