"""Keeps a copy of whatever --abort or --skip is about to drop."""

from backport.git.conflicts import unmerged_stages
from backport.git.merge_tree import scratch_commit
from backport.git.repository import Repository
from backport.picking.worktree.files import FROM_INPUT, in_the_way
from backport_validators.system.git import nul_joined
from backport_validators.system.git_trees import SUBMODULE_MODE


def drop_work(repository: Repository, back_to: str) -> str | None:
    """Resets the branch and the working tree. Returns a ref to what they held, if that was anything."""
    import shutil
    import tempfile

    git = repository.git.configured("submodule.recurse=false", "core.safecrlf=false")
    # git can neither stage nor reset a conflict in a submodule that is not checked out, so those are settled first.
    stages = unmerged_stages(repository.git)
    if paths := [path for path, sides in stages.items() if any(side.mode == SUBMODULE_MODE for side in sides.values())]:
        repository.git.run("--literal-pathspecs", "reset", "--quiet", *FROM_INPUT, "HEAD", stdin=nul_joined(paths))
    with tempfile.TemporaryDirectory(dir=repository.data) as folder:
        index = {"GIT_INDEX_FILE": shutil.copy2(repository.git_dir / "index", f"{folder}/index")}
        staged = git.attempt("write-tree", env=index)  # It fails while a conflict is open.
        git.run("add", "--update", "--sparse", env=index)
        # The reset overwrites any untracked file that stands where it brings a file back.
        fields = repository.git.fields("diff-index", "--cached", "-z", "--diff-filter=D", back_to)
        modes = {path: facts.split()[0].lstrip(":") for facts, path in zip(fields[::2], fields[1::2], strict=True)}
        untracked = nul_joined(in_the_way(repository, modes))
        git.run("update-index", "--add", "--replace", "-z", "--stdin", stdin=untracked, env=index)
        working = git.text("write-tree", env=index)
    saved = repository.head()
    last_tree = git.tree_id("HEAD")
    # What git itself left at the conflict is nobody's work: picking again brings it back.
    conflicted = git.attempt("rev-parse", "--verify", "AUTO_MERGE").text if repository.operation() else None
    for tree, what in ((last_tree if staged.code else staged.text, "index"), (working, "working tree")):
        if tree not in (last_tree, conflicted):
            saved = scratch_commit(git, tree, f"The dropped {what}", saved)
            last_tree = tree
    ref = keep(repository, saved) if saved != back_to else None
    # As in git, edits to files that the pick did not touch stay, where they can.
    if git.attempt("reset", "--quiet", "--merge", back_to).code:
        git.run("reset", "--quiet", "--hard", back_to)
    return ref


def keep(repository: Repository, commit: str) -> str:
    """Points a backup ref at the commit, and returns the ref's name."""
    ref = f"refs/backport/dropped/{commit[:12]}"
    repository.git.run("update-ref", ref, commit)
    return ref
