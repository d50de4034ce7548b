"""Undoes what git had half written at a kill or a full disk. Its content tells that from a person's work."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from backport.git.conflicts import unmerged_stages
from backport.git.merge_tree import merge_commit, scratch_index
from backport.git.repository import Repository
from backport.picking.worktree.files import in_the_way
from backport.record.state import Batch, BatchPhase
from backport_evidence.model.backport import Step
from backport_validators.system.git import nul_joined, to_text
from backport_validators.system.git_trees import SUBMODULE_MODE, Tree, TreeEntry

_BLOCK = 512  # A write that is cut short ends on a multiple of it.
# The label after a conflict marker differs between a real pick and a merge in memory.
_LABEL = re.compile(rb"^(<{7,}|\|{7,}|>{7,}) .*", re.MULTILINE)


def undo_interrupted(repository: Repository, batch: Batch) -> None:
    """Takes back the switch or pick that was cut short in the batch's phase. A reset would leave its new files."""
    if batch.phase is BatchPhase.ABORTING:
        if batch.came_from and repository.git.commit_id(batch.came_from):
            undo_writing(repository, batch.came_from)
    elif batch.phase is BatchPhase.MOVING_BRANCH:
        undo_writing(repository, batch.head)
    elif batch.queue and batch.queue[0].outcome == "pending" and not repository.operation():
        undo_half_pick(repository, batch.queue[0])


def undo_half_pick(repository: Repository, step: Step) -> bool:
    """Takes back a pick that was cut short, unless a person has edited its files. Returns whether it did."""
    merged = merge_commit(repository, step.commit_to_pick, "HEAD")
    if undone := undo_writing(repository, merged.tree, unmerged_stages(repository.git)):
        repository.git.run("cherry-pick", "--quit")
    return undone


def undo_writing(repository: Repository, tree: str, unmerged: Collection[str] = (), since: float = 0) -> bool:
    """Puts HEAD's files back where git was writing those of `tree`. Returns False if a person's work is in the way."""
    git = repository.git
    paths = {*repository.changed_between("HEAD", tree), *unmerged}
    if edited_by_hand(repository, paths, ["HEAD", tree]):
        return False
    tracked = Tree(git, "HEAD").files
    for path in paths - tracked.keys():
        if _is_file(repository, path) and (repository.root / path).lstat().st_mtime >= since:
            (repository.root / path).unlink()
            with suppress(OSError):  # It stops at the first folder that is not empty.
                os.removedirs((repository.root / path).parent)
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
    """Returns the paths whose file, or staged version, is not that of one of the trees, nor the beginning of it."""
    git = repository.git
    known = [Tree(git, tree).files for tree in trees]
    versions = {path: {files[path].id for files in known if path in files} for path in paths}
    edited = {path for path, blob in _staged_blobs(repository).items() if path in paths and blob not in versions[path]}
    unknown = {path: blob for path, blob in _working_blobs(repository, paths).items() if blob not in versions[path]}
    blobs = git.blobs([*unknown.values(), *(blob for path in unknown for blob in versions[path])])
    texts = {blob: _LABEL.sub(rb"\1", content) for blob, content in blobs.items()}
    for path, blob in unknown.items():
        wholes = [texts[whole] for whole in versions[path] if whole in texts]
        cut = (repository.root / path).lstat().st_size % _BLOCK == 0
        if texts[blob] not in wholes and not (cut and any(whole.startswith(texts[blob]) for whole in wholes)):
            edited.add(path)
    return edited


def remove_half_made_worktree(repository: Repository, folder: Path) -> None:
    """Deletes a worktree that git has not finished writing. git keeps it locked until then, and cannot remove it."""
    import shutil

    for lock in repository.common_dir.glob("worktrees/*/locked"):
        pointer = lock.with_name("gitdir")
        named = to_text(pointer.read_bytes()).strip() if pointer.exists() else ""
        is_half_made = lock.read_bytes().strip() == b"initializing"
        if is_half_made and (lock.parent / named).resolve() == folder.resolve() / ".git":
            shutil.rmtree(folder, ignore_errors=True)
            shutil.rmtree(lock.parent)


def _working_blobs(repository: Repository, paths: Collection[str]) -> dict[str, str]:
    """Returns the id that each file would have if it were staged."""
    files = nul_joined(path for path in paths if _is_file(repository, path))
    git = repository.git.configured("core.splitIndex=false", "core.sparseCheckout=false", "core.safecrlf=false")
    with scratch_index() as env:
        git.run("update-index", "--add", "-z", "--stdin", stdin=files, env=env)
        return _staged_blobs(repository, env)


def _staged_blobs(repository: Repository, env: dict[str, str] | None = None) -> dict[str, str]:
    """Returns the id of each file in the index, without conflicts and submodules."""
    lines = repository.git.text("ls-files", "--stage", "-z", env=env).split("\0")
    rows = ((*facts.split(), path) for facts, _, path in (line.partition("\t") for line in lines if line))
    return {path: blob for mode, blob, stage, path in rows if stage == "0" and mode != SUBMODULE_MODE}


def _is_file(repository: Repository, path: str) -> bool:
    """Returns whether the path is a file or a link, and does not lie behind a link."""
    file = repository.root / path
    return (os.path.islink(file) or os.path.isfile(file)) and file.parent.resolve() == file.parent
