"""Resolves a conflict with an outside program, which is called as git calls a merge driver."""

import re
import shlex
import tempfile
from pathlib import Path

from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import File, NoRuleError, Proposal, describe_losses
from backport_evidence.errors import RefusedError
from backport_evidence.storage.redaction import hide_secrets
from backport_validators.system.env_vars import environment_without_tokens
from backport_validators.system.git import to_bytes, to_text
from backport_validators.system.process import Process

TIMEOUT = 120  # seconds, for each file
_FOLDERS = {"O": "base", "A": "release", "B": "source"}
_LABELS = {"S": "base", "X": "release", "Y": "source", "L": "7"}


def check_resolver(command: str) -> None:
    if "%A" not in command:
        raise RefusedError(
            "The resolver's command has no %A, the file that it must leave its result in.",
            hint="Write it as a git merge driver: --resolver 'PROGRAM %O %A %B'.",
        )


class ExternalResolver:
    name = "the --resolver command"

    def __init__(self, context: ConflictContext, command: str) -> None:
        check_resolver(command)
        self._context, self._command = context, command
        self._timed_out = False

    def propose(self, path: str) -> Proposal | None:
        if not self._context.sides(path) >= {"release", "source"}:
            return None
        if self._timed_out:
            raise NoRuleError("It timed out on another file.")
        texts = self._context.require_versions(path)
        with tempfile.TemporaryDirectory() as folder:
            # Tools tell the language by the file's name.
            files = {key: Path(folder, side, Path(path).name) for key, side in _FOLDERS.items()}
            for file, text in zip(files.values(), texts, strict=True):
                file.parent.mkdir()
                file.write_bytes(to_bytes(text))
            self._run({**_LABELS, **files, "P": path}, Path(folder, "output.log"))
            result = to_text(files["A"].read_bytes()) if files["A"].is_file() else ""
        if result == texts.release or not result:
            raise NoRuleError("It wrote no result to %A.")
        resolved = File(self._context.mode(path), result)
        return Proposal("resolver", False, {path: resolved}, describe_losses(path, texts, result))

    def _run(self, values: dict[str, object], log: Path) -> None:
        quoted = {"%": "%", **{key: shlex.quote(str(value)) for key, value in values.items()}}
        script = re.sub(r"%(.)", lambda found: quoted.get(found[1], found[0]), self._command)
        folder = self._context.git.folder
        process = Process(["/bin/sh", "-c", script], cwd=folder, env=environment_without_tokens(), log=log)
        try:
            process.wait(TIMEOUT)
        finally:
            finished = process.end()
        self._timed_out = finished.exit_code is None
        if finished.exit_code != 0:
            last_line = hide_secrets(finished.tail().rpartition("\n")[2])[:200]
            raise NoRuleError(f"It {finished.ending}{': ' + last_line.rstrip('.') if last_line else ''}.")
