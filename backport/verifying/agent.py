"""Runs an outside program on a copy of a conflicted pick, and reads the files that it leaves."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backport.record.state import Agent
from backport.verifying.conflicted_pick import ConflictedPick
from backport_validators.system.env_vars import environment_without_tokens
from backport_validators.system.git import Git, to_bytes
from backport_validators.system.process import Finished, Process
from backport_validators.workspace.orphans import mark_of, note_leader
from backport_validators.workspace.temp_folders import side_folder

_SETTINGS = (
    *(f"core.{name}=false" for name in ("sparseCheckout", "splitIndex", "fsmonitor", "untrackedCache", "ignoreStat")),
    *("core.hooksPath=/dev/null", "core.safecrlf=false", "submodule.recurse=false"),
)


class AgentWorktree:
    """A repository of its own that borrows the clone's objects.

    A linked worktree would share the user's branches, stash and remotes, whose URLs may hold a token.
    """

    def __init__(self, pick: ConflictedPick, folder: Path) -> None:
        self._folder, self._root = folder, folder / "pick"
        self._root.mkdir()
        # The files are written and read through the user's repository, so nothing rests on what the agent does to git.
        self._git = pick.git.configured(*_SETTINGS)
        self._variables = {"GIT_WORK_TREE": str(self._root), "GIT_INDEX_FILE": str(folder / "index")}
        self._git.run("read-tree", "--reset", "-u", pick.merge.tree, env=self._variables)
        own, common = Git(self._root, _SETTINGS), pick.repository.common_dir
        own.run(
            "init", "--quiet", "--template=", f"--object-format={pick.git.text('rev-parse', '--show-object-format')}"
        )
        (self._root / ".git/objects/info/alternates").write_bytes(to_bytes(f"{common / 'objects'}\n"))
        if (common / "shallow").exists():
            shutil.copy(common / "shallow", self._root / ".git")
        own.run("update-ref", "HEAD", pick.head)
        own.run("read-tree", pick.head)

    def run(self, agent: Agent, brief: Path, log: Path) -> Finished:
        own = {"BACKPORT_BRIEF": str(shutil.copy(brief, self._folder / "brief.md")), mark_of(self._folder): "1"}
        env = environment_without_tokens() | own | {"PWD": str(self._root), "PYTHONDONTWRITEBYTECODE": "1"}
        script = f'exec <"$BACKPORT_BRIEF"\n{agent.command}'
        process = Process(["/bin/sh", "-c", script], cwd=self._root, env=env, log=log)
        try:
            note_leader(self._folder, process.handle)
            process.wait(agent.timeout)
        finally:
            finished = process.end()
        return finished

    def tree(self) -> str:
        """Returns the tree of the files as they are, whether or not the agent has staged or committed them."""
        self._git.run("add", "--all", "--", ":/", env=self._variables)
        return self._git.text("write-tree", env=self._variables)


@contextmanager
def open_agent_worktree(pick: ConflictedPick) -> Iterator[AgentWorktree]:
    with side_folder(pick.git) as folder:  # If we are killed, `clean` finds it and the agent's processes.
        yield AgentWorktree(pick, folder)
