"""Finds the files that import a name which the series takes out of its module."""

from collections.abc import Iterator

from backport_validators.python.definitions import changed_names
from backport_validators.python.imports import written_imports
from backport_validators.system.git_trees import Change


def importers_of_removed_names(change: Change) -> Iterator[str]:
    owners = changed_names(change)
    for path, content in change.head.read(change.head.grep(owners, "*.py")).items():
        imports = written_imports(path, content)
        if any(module.rpartition(".")[2] in owners.get(name, ()) for module, names in imports for name in names):
            yield path
