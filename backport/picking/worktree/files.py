"""Finds what a pick would do to the checkout's files without a word from git."""

import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from backport.git.diff import cached_patch
from backport.git.merge_tree import scratch_index, span_of
from backport.git.repository import Commit, Repository
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_validators.system.git import nul_joined
from backport_validators.system.git_trees import SUBMODULE_MODE

FROM_INPUT = ("--pathspec-from-file=-", "--pathspec-file-nul")
FileModes = dict[str, str]  # git's mode, by path


def written_by(repository: Repository, commit: Commit) -> FileModes:
    """Returns the paths that a commit adds or changes, with their modes."""
    patch = cached_patch(repository, span_of(repository, commit.id))
    return {file.path: file.mode for file in patch if "deleted file" not in file.facts}


def in_the_way(repository: Repository, written: FileModes) -> list[str]:
    """Returns the untracked files that writing these would destroy. git does not warn of ignored ones."""
    files, folders = set(), []
    for path, mode in written.items():
        if file := _first_file(repository.root, path):
            files.add(file)
        elif mode != SUBMODULE_MODE and os.path.isdir(repository.root / path):
            folders.append(path)
    git = repository.git
    if files:
        # A few names are looked up faster than all are listed; very many would not fit on a command line.
        files -= set(git.fields("--literal-pathspecs", "ls-files", "-z", "--", *(files if len(files) < 100 else ())))
    if folders:
        files |= set(git.fields("--literal-pathspecs", "ls-files", "-z", "--others", "--", *folders))
    return sorted(files)


def restore(repository: Repository, tree: str, paths: Collection[str], *options: str) -> None:
    """Writes the tree's files, also outside a sparse checkout. A post-checkout hook has no say in that."""
    command = ("restore", "--worktree", *options, "--overlay", "--ignore-skip-worktree-bits", f"--source={tree}")
    git = repository.git.configured("core.hooksPath=/dev/null", "submodule.recurse=false")
    if paths:
        git.run("--literal-pathspecs", *command, *FROM_INPUT, stdin=nul_joined(paths))


def lfs_warnings(repository: Repository, commit: Commit, paths: Collection[str]) -> tuple[PickWarning, ...]:
    """Warns if git-lfs is missing. The pick then works, but leaves pointer text for the checks to read."""
    if not may_have_attribute(repository, paths, b"filter=lfs"):
        return ()
    import shutil

    if shutil.which("git-lfs"):
        return ()
    git = repository.git.configured("core.splitIndex=false")
    with scratch_index() as env:
        git.run("read-tree", commit.id, env=env)
        asked = git.text("check-attr", "--cached", "-z", "--stdin", "filter", stdin=nul_joined(paths), env=env)
    fields = asked.split("\0")
    stored = [path for path, value in zip(fields[::3], fields[2::3], strict=False) if value == "lfs"]
    if not stored:
        return ()
    message = f"git-lfs is not installed, so files such as {stored[0]} hold only a pointer here."
    return (PickWarning(WarningKind.LFS, message),)


def may_have_attribute(repository: Repository, paths: Collection[str], text: bytes) -> bool:
    """Returns False if no attributes file for the paths has this text, which spares most picks a call to git."""
    if any(path.endswith(".gitattributes") for path in paths):
        return True
    folders = {folder for path in paths for folder in PurePosixPath(path).parents}
    files = [repository.root / folder / ".gitattributes" for folder in folders]
    user_settings = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    own = os.path.expanduser(repository.config.get("core.attributesfile", user_settings / "git/attributes"))
    files += [repository.common_dir / "info/attributes", repository.root / own]
    return any(os.path.isfile(file) and text in file.read_bytes() for file in files)


def _first_file(root: Path, path: str) -> str | None:
    """Returns the file or link that is at `path`, or where one of its folders would be."""
    for part in (*reversed(PurePosixPath(path).parents[:-1]), PurePosixPath(path)):
        if os.path.islink(root / part) or os.path.isfile(root / part):
            return str(part)
    return None
