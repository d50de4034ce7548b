"""A conflicted tree with every conflict decided for one side."""

import tempfile
from pathlib import Path
from typing import Literal

from backport.git.conflicts import BASE, RELEASE, SOURCE, Stages
from backport.git.merge_tree import tree_with
from backport_validators.system.git import Git, is_binary, to_text
from backport_validators.system.git_trees import Entry


def one_sided(git: Git, tree: str, stages: Stages, side: Literal["ours", "theirs"]) -> str:
    """Hunks that git can merge are merged. Where there are no lines to merge, the release's file stands."""
    blobs = git.blobs(entry.id for sides in stages.values() for entry in sides.values() if entry.is_file)
    entries: dict[str, Entry | None] = {}
    with tempfile.TemporaryDirectory() as folder:
        for path, sides in stages.items():
            entries[path] = sides.get(RELEASE)
            textual = all(entry.is_file and not is_binary(blobs[entry.id]) for entry in sides.values())
            if textual and sides.keys() >= {RELEASE, SOURCE}:
                files = {stage: Path(folder, stage) for stage in (RELEASE, BASE, SOURCE)}
                for stage, file in files.items():
                    file.write_bytes(blobs[sides[stage].id] if stage in sides else b"")
                merged = git.run("merge-file", "--stdout", f"--{side}", *map(str, files.values())).stdout
                entries[path] = Entry(
                    sides[RELEASE].mode, git.text("hash-object", "-w", "--stdin", stdin=to_text(merged))
                )
    return tree_with(git, tree, entries)
