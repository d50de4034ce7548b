"""Keeps a copy of whatever --abort or --skip is about to drop."""

import shutil
import tempfile

from backport.picking.forecast import ANYONE
from backport.repository import Repository


def drop_work(repository: Repository, back_to: str) -> str | None:
    """Resets the branch and the working tree. Returns a ref to what they held, if that was anything."""
    git = repository.git
    with tempfile.TemporaryDirectory(dir=repository.data) as folder:
        index = {"GIT_INDEX_FILE": shutil.copy2(repository.git_dir / "index", f"{folder}/index")}
        staged = git.attempt("write-tree", env=index)  # It fails while a conflict is open.
        git.run("add", "--update", env=index)
        working = git.text("write-tree", env=index)
    saved = repository.head()
    last_tree = git.text("rev-parse", "HEAD^{tree}")
    for tree, what in ((last_tree if staged.code else staged.text, "index"), (working, "working tree")):
        if tree != last_tree:
            saved = git.text("commit-tree", "--no-gpg-sign", tree, "-p", saved, "-m", f"The dropped {what}", env=ANYONE)
            last_tree = tree
    ref = f"refs/backport/dropped/{saved[:12]}" if saved != back_to else None
    if ref:
        git.run("update-ref", ref, saved)
    # As in git, edits to files that the pick did not touch stay, where they can.
    if git.attempt("reset", "--quiet", "--merge", back_to).code:
        git.run("reset", "--quiet", "--hard", back_to)
    return ref
