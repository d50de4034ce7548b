"""What git had half written when a kill or a full disk stopped it. That is told from a person's work by its content."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

from backport.git.repository import Repository
from backport.picking.worktree.files import in_the_way
from backport_validators.system.git import nul_joined, to_text
from backport_validators.system.git_trees import SUBMODULE_MODE, Tree, TreeEntry

_BLOCK = 512  # A write that is cut short ends on a multiple of it.
# Markers differ by the names of the sides.
_LABEL = re.compile(rb"^(<{7,}|\|{7,}|>{7,}) .*", re.MULTILINE)


def undo_writing(repository: Repository, tree: str, unmerged: Collection[str] = (), since: float = 0) -> bool:
    """Puts HEAD's files back where git was writing those of `tree`. If a person has been at one, does nothing."""
    git = repository.git
    paths = {*git.fields("diff-tree", "-r", "-z", "--name-only", "HEAD", tree), *unmerged}
    if edited_by_hand(repository, paths, ["HEAD", tree]):
        return False
    tracked = Tree(git, "HEAD").files
    for path in paths - tracked.keys():
        if _is_file(repository, path) and (repository.root / path).lstat().st_mtime >= since:
            (repository.root / path).unlink()
            _remove_empty_folders(repository, path)
    gone = TreeEntry("0", "0" * len(repository.head()))
    entries = (f"{' '.join(entry)}\t{path}" for path in paths for entry in (gone, tracked.get(path)) if entry)
    git.run("update-index", "-z", "--index-info", stdin=nul_joined(entries))
    back = {path: tracked[path].mode for path in paths if path in tracked}
    if in_the_way(repository, back):
        return False
    git.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=nul_joined(back))
    if repository.config.get("core.sparsecheckout") == "true":
        git.attempt("sparse-checkout", "reapply")
    return True


def edited_by_hand(repository: Repository, paths: Collection[str], trees: Sequence[str]) -> set[str]:
    """The paths whose file, or staged version, is not that of one of the trees, nor the beginning of it."""
    git = repository.git
    known = [Tree(git, tree).files for tree in trees]
    versions = {path: {files[path].id for files in known if path in files} for path in paths}
    edited = {path for path, entry in _index(repository).items() if path in paths and entry.id not in versions[path]}
    unknown = {path: entry.id for path, entry in _working(repository, paths).items() if entry.id not in versions[path]}
    blobs = git.blobs([*unknown.values(), *(blob for path in unknown for blob in versions[path])])
    texts = {blob: _LABEL.sub(rb"\1", content) for blob, content in blobs.items()}
    for path, blob in unknown.items():
        wholes = [texts[whole] for whole in versions[path] if whole in texts]
        cut = (repository.root / path).lstat().st_size % _BLOCK == 0
        if texts[blob] not in wholes and not (cut and any(whole.startswith(texts[blob]) for whole in wholes)):
            edited.add(path)
    return edited


def remove_half_made_worktree(repository: Repository, folder: Path) -> None:
    """git keeps one locked until it has written every file, and cannot remove it in that state."""
    for lock in repository.common_dir.glob("worktrees/*/locked"):
        pointer = lock.with_name("gitdir")
        named = to_text(pointer.read_bytes()).strip() if pointer.exists() else ""
        if (
            lock.read_bytes().strip() == b"initializing"
            and (lock.parent / named).resolve() == folder.resolve() / ".git"
        ):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.rmtree(lock.parent)


def _working(repository: Repository, paths: Collection[str]) -> dict[str, TreeEntry]:
    """The files as git would stage them."""
    files = nul_joined(path for path in paths if _is_file(repository, path))
    git = repository.git.configured("core.splitIndex=false", "core.sparseCheckout=false", "core.safecrlf=false")
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        git.run("update-index", "--add", "-z", "--stdin", stdin=files, env=env)
        return _index(repository, env)


def _index(repository: Repository, env: dict[str, str] | None = None) -> dict[str, TreeEntry]:
    """Without conflicts and submodules."""
    lines = repository.git.text("ls-files", "--stage", "-z", env=env).split("\0")
    rows = ((*facts.split(), path) for facts, _, path in (line.partition("\t") for line in lines if line))
    return {path: TreeEntry(mode, blob) for mode, blob, stage, path in rows if stage == "0" and mode != SUBMODULE_MODE}


def _is_file(repository: Repository, path: str) -> bool:
    """Not one that lies behind a link."""
    file = repository.root / path
    return (os.path.islink(file) or os.path.isfile(file)) and file.parent.resolve() == file.parent


def _remove_empty_folders(repository: Repository, path: str) -> None:
    for folder in (repository.root / path).parents:
        if folder == repository.root or any(folder.iterdir()):
            return
        folder.rmdir()
