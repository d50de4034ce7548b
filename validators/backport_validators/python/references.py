"""Finds strings in a pick that name something which only the source commit has, such as a migration's parent."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from posixpath import basename, dirname, splitext
from typing import NamedTuple

from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Tree

_QUOTED = re.compile(r"""["']([\w./-]{4,200})["']""")
_DISTINCTIVE = re.compile(r"\d|\w[_./-]\w")  # A single word may mean anything.
MIGRATION = re.compile(r"(?:^|/)(?:migrations?|alembic|versions)/")
_REVISION = re.compile(r"""^revision\b[^=\n]*=\s*["']([^"'\n]+)""", re.MULTILINE)
_PROSE = (".md", ".rst", ".txt", ".adoc")


class Reference(NamedTuple):
    user: str
    name: str
    home: str  # the file of the source commit that it stands for

    @property
    def is_migration(self) -> bool:
        return all(MIGRATION.search(path) and path.endswith(".py") for path in (self.user, self.home))


def dangling_references(
    added: Mapping[str, Sequence[str]], only_on_source: Collection[str], source: Tree, result: Tree
) -> Iterator[Reference]:
    """Yields the names in a pick's `added` lines that stand for a file of the source, and for nothing in the result."""
    used = {
        name: path
        for path, lines in added.items()
        for name in _QUOTED.findall("\n".join(lines))
        if (_DISTINCTIVE.search(name) or MIGRATION.search(path)) and not path.endswith(_PROSE)
    }
    homes = {name: path for path in only_on_source for name in _names_of(path) if name in used} if used else {}
    folders = {dirname(path) for path in used.values() if MIGRATION.search(path)}
    for path, content in source.read(path for path in only_on_source if dirname(path) in folders).items():
        homes |= {name: path for name in _REVISION.findall(to_text(content)) if name in used}
    if not homes:
        return
    own = {line.strip() for lines in added.values() for line in lines}
    for name in homes.keys() - {name for path in result.files for name in _names_of(path)}:
        texts = map(to_text, result.read(result.grep([name])).values())
        if all(line.strip() in own for text in texts for line in text.splitlines() if name in line):
            yield Reference(used[name], name, homes[name])


def _names_of(path: str) -> Iterator[str]:
    """Yields what a string may call a file: the end of its path, its module, or its name without a suffix."""
    parts = path.split("/")
    for start in range(len(parts)):
        end = "/".join(parts[start:])
        yield end
        if end.endswith(".py") and not end.endswith("__init__.py"):
            yield end.removesuffix(".py").replace("/", ".")
    yield splitext(basename(path))[0]
