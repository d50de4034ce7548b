"""Reads the configuration as it was merged. A PR must not choose the checks that judge it, nor switch auto-merge on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from posixpath import normpath
from tempfile import TemporaryDirectory

from backport.git.branches import Branches
from backport.git.repository import Repository
from backport_validators.config.files import FILE_NAMES, ConfigFile
from backport_validators.config.parser import parse_config
from backport_validators.system.git_trees import Tree, is_within


@contextmanager
def merged_configuration(repository: Repository, *names: str) -> Iterator[Path]:
    """Yields a copy of the configuration of the first of these branches that has one, with its `files` beside it."""
    with TemporaryDirectory(prefix="backport-") as temporary:
        folder = Path(temporary)
        for tree, file in _candidates(repository, names):
            if (table := file.table()) is not None:
                entries = [normpath(entry) for entry in parse_config(table, file.origin, "cpu").settings.files]
                shared = (path for path in tree.files if any(is_within(path, entry) for entry in entries))
                for path, content in tree.read([file.name, *shared]).items():
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    (folder / path).write_bytes(content)
                    (folder / path).chmod(0o755 if tree.files[path].executable else 0o644)
                yield folder / file.name
                return
        (folder / FILE_NAMES[0]).touch()
        yield folder / FILE_NAMES[0]


def _candidates(repository: Repository, names: tuple[str, ...]) -> Iterator[tuple[Tree, ConfigFile]]:
    branches = Branches(repository)
    for name in names:
        tree = Tree(repository.git, branches.published(branches.require_release(name, "the branches")).commit)
        for path, content in tree.read(path for path in FILE_NAMES if path in tree.files).items():
            yield tree, ConfigFile(path, f"{path} of {name}", content)
