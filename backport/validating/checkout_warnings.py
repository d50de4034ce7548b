"""Warns of what a run will not see, though the user may think that it does."""

import shutil
from collections.abc import Iterator
from posixpath import basename

from backport.git.repository import Repository
from backport_evidence.text import count
from backport_validators.config.files import FILE_NAMES
from backport_validators.config.loader import LoadedConfig
from backport_validators.python.project_layout import PYTEST_FILES
from backport_validators.system.git_trees import Change, Tree, is_within


def checkout_warnings(repository: Repository, change: Change, loaded: LoadedConfig) -> Iterator[str]:
    if change.head.commit == repository.git.commit_id("HEAD"):
        changed = [path for path in repository.changed_files() if path != FILE_NAMES[0]]
        # A folder that holds any of the configuration's `files` is the configuration's.
        untracked = [path for path in _untracked_sources(repository) if basename(path) != loaded.file_name]
        unseen = [path for path in (*changed, *untracked) if not any(is_within(file, path) for file in loaded.shared)]
        if unseen:
            yield f"The run did not see uncommitted changes to {count(len(unseen), 'file')}, such as {unseen[0]}."
    if loaded.file_name and not loaded.content.strip():
        yield f"{loaded.origin} is empty, so only the default checks ran."
    if _uses_lfs(change.head) and not (shutil.which("git-lfs") and "filter.lfs.smudge" in repository.config):
        yield "git-lfs is not set up, so the checks saw only pointers for the files that it stores."


def _untracked_sources(repository: Repository) -> Iterator[str]:
    """Yields untracked paths that look like a part of the project. Reports and bundles at the top do not."""
    listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
    for path in repository.git.fields(*listing):
        name = basename(path.rstrip("/"))
        if name.startswith(".") or name.endswith(("__pycache__", ".egg-info", ".pyc")):
            continue
        is_code = name.endswith(".py") or name in PYTEST_FILES or any((repository.root / path).glob("*.py"))
        if is_code or "/" in path.rstrip("/"):
            yield path


def _uses_lfs(tree: Tree) -> bool:
    texts = tree.read(path for path in tree.files if basename(path) == ".gitattributes").values()
    return any(b"filter=lfs" in line.partition(b"#")[0] for text in texts for line in text.splitlines())
