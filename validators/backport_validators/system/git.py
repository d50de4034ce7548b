"""Runs git. No other module does. It is in this package because `backport` and the engine both need it."""

import logging
import os
import re
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, cast

from backport_evidence.errors import GitError, RefusedError
from backport_validators.system.cat_file import CatFile, read_object

# A hook or an alias that starts us sets these, and they would point every worktree at one index.
LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Settings that would change the output that we parse, or the result of a merge.
_PINNED = (
    *("core.quotePath=false", "log.showSignature=false", "log.showRoot=true", "color.ui=false"),
    *("i18n.logOutputEncoding=UTF-8", "i18n.commitEncoding=UTF-8"),
    *("diff.autoRefreshIndex=true", "diff.indentHeuristic=true", f"diff.orderFile={os.devnull}"),
    *("merge.renames=true", "merge.directoryRenames=conflict", "merge.default=text", "rerere.enabled=false"),
)
_PINNED_VARIABLES = {"LANGUAGE": "C", "LC_ALL": "C", "GIT_DIFF_OPTS": ""}
_HISTORY_COMMANDS = ("diff-tree", "log", "show", "blame")
_HISTORY_VARIABLES = {
    # Given an index, they read a blob from the checkout's file, which a switch or a pick may be replacing just then.
    "GIT_INDEX_FILE": "/nonexistent/backport/index",
    # They would write each commit to the pipe by itself, which doubles the time of a long log.
    "GIT_FLUSH": "0",
}
_REMOTE_COMMANDS = ("fetch", "ls-remote", "push")
_FIXED_NAME = re.compile(r"[0-9a-f]{40,64}(?::.*)?")
_log = logging.getLogger(__name__)


class GitResult(NamedTuple):
    code: int
    stdout: bytes
    stderr: str

    @property
    def text(self) -> str:
        return to_text(self.stdout).removesuffix("\n")

    @property
    def reason(self) -> str:
        from backport_evidence.storage.redaction import hide_secrets  # A clean pick is spared its import.

        return hide_secrets(self.stderr.strip() or self.text.strip())


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def is_binary(content: bytes) -> bool:
    """Tells binary content from text in the way that git does."""
    return b"\0" in content[:8000]


def nul_joined(items: Iterable[str]) -> str:
    return "".join(f"{item}\0" for item in items)


def _subcommand(arguments: Iterable[str]) -> str:
    return next((argument for argument in arguments if not argument.startswith("-")), "")


def _run_remote(command: list[str], stdin: bytes, env: Mapping[str, str]) -> GitResult:
    from git.cmd import Git as GitPython

    handle = GitPython().execute(command, istream=subprocess.PIPE, as_process=True, env=env)
    return _communicate(cast("subprocess.Popen[bytes]", handle.proc), stdin)


def _run_local(command: list[str], stdin: bytes, env: Mapping[str, str]) -> GitResult:
    """Runs git as GitPython would, whose import alone takes twice as long as git takes for two picks."""
    return _communicate(_start(command, env, subprocess.PIPE), stdin)


def _start(command: list[str], env: Mapping[str, str], stderr: int) -> "subprocess.Popen[bytes]":
    pipe, env = subprocess.PIPE, {**os.environ, **_PINNED_VARIABLES, **env}
    try:
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, env=env)
    except (FileNotFoundError, PermissionError) as error:
        raise RefusedError("git cannot be run.", hint="Install git 2.38 or later and put it on PATH.") from error


def _communicate(process: "subprocess.Popen[bytes]", stdin: bytes) -> GitResult:
    try:
        stdout, stderr = process.communicate(stdin)
    except BaseException:
        process.terminate()  # Unlike a kill, this lets git remove its lock files.
        process.wait()
        raise
    return GitResult(process.returncode, stdout, to_text(stderr))


class Git:
    def __init__(self, folder: Path, settings: Iterable[str] = ()) -> None:
        self.folder = folder
        self._settings = tuple(settings)
        self._cat_file: CatFile | None = None

    def configured(self, *settings: str) -> "Git":
        other = Git(self.folder, (*self._settings, *settings))
        other._cat_file = self._cat_file
        return other

    def attempt(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> GitResult:
        """Runs git and leaves the exit code to the caller."""
        env = {**(_HISTORY_VARIABLES if _subcommand(arguments) in _HISTORY_COMMANDS else {}), **(env or {})}
        _log.debug("git %s", shlex.join(arguments))
        run = _run_remote if arguments[0] in _REMOTE_COMMANDS else _run_local
        return run(self._command(arguments, env), to_bytes(stdin), env)

    def run(
        self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None, ok: Collection[int] = (0,)
    ) -> GitResult:
        """Runs git, and raises GitError unless its exit code is in `ok`."""
        result = self.attempt(*arguments, stdin=stdin, env=env)
        if result.code not in ok:
            message = f"git {_subcommand(arguments)} failed:\n{result.reason}"
            raise GitError(message, hint="Mend what git reports, then try again.")
        return result

    def text(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        return self.run(*arguments, stdin=stdin, env=env).text

    def fields(self, *arguments: str, stdin: str = "") -> list[str]:
        """Returns the NUL-separated output of a command that was given -z."""
        output = self.run(*arguments, stdin=stdin).stdout
        return to_text(output.removesuffix(b"\0")).split("\0") if output else []

    def commit_id(self, revision: str) -> str | None:
        result = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return None if result.code else result.text

    def tree_id(self, revision: str) -> str:
        return self.text("rev-parse", f"{revision}^{{tree}}")

    def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        return self.attempt("merge-base", "--is-ancestor", ancestor, descendant).code == 0

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Returns the contents of objects, by id. An object that is missing is left out."""
        wanted = list(dict.fromkeys(ids))
        if not wanted:
            return {}
        # A git that lives on may not see a ref move, so it is asked only about full ids.
        is_fixed = all(_FIXED_NAME.fullmatch(name) for name in wanted)
        contents = self._cat_file.read(list(map(to_bytes, wanted))) if self._cat_file and is_fixed else None
        if contents is None:
            output = BytesIO(self.run("cat-file", "--batch", stdin="\n".join(wanted) + "\n").stdout)
            contents = [read_object(output) for _ in wanted]
        return {name: content for name, content in zip(wanted, contents, strict=True) if content is not None}

    @contextmanager
    def keeping_reader(self) -> Iterator[None]:
        """Has one process answer all calls of `blobs` meanwhile. This Git cannot be pickled then."""
        command = self._command(["cat-file", "--batch"], {})
        with closing(CatFile(partial(_start, command, {}, subprocess.DEVNULL))) as self._cat_file:
            yield

    def _command(self, arguments: Iterable[str], env: Mapping[str, str]) -> list[str]:
        # GitPython can add variables but not drop them, and it ignores a working directory that is gone.
        inherited = [name for name in LOCATING_VARIABLES if name in os.environ and name not in env]
        command = ["env", *(f"-u{name}" for name in inherited)] if inherited else []
        command += ["git", "-C", str(self.folder)]
        for setting in (*_PINNED, *self._settings):
            command += ["-c", setting]
        return [*command, *arguments]
