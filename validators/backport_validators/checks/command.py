"""The `command` kind."""

import hashlib
import re
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from posixpath import basename, normpath

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_evidence.storage.redaction import strip_colour
from backport_evidence.text import count
from backport_validators.api.client import ClientCheck, observe_as_client, require_address
from backport_validators.api.context import CheckContext
from backport_validators.python.project_layout import folders_of
from backport_validators.system.git_trees import Change
from backport_validators.system.process import KILLED, Finished
from backport_validators.workspace.workspace import Project, Workspace

_SHELL_CANNOT_RUN = (126, 127)
_PYTHON_CANNOT_RUN = re.compile(r"^\S*python[\d.]*: (?:No module named|can't open file).*", re.MULTILINE)
_UNINFORMATIVE = re.compile(r"\W*$|\W*(?:INFO|DEBUG)\b|.*\b(?:Passed|PASSED|Skipped|ok)(?: +\[ *\d+%\])?$")
_VALUE = re.compile(r"0x[0-9a-f]+|(?<!\S)\S*/(?:tmp|var/folders)/\S+|(?<![A-Za-z\d])\d+(?:\.\d+)?")
_FAILURE_COUNT = re.compile(
    r"(\d{1,9}) (?:fail|error|problem|issue|violation|file)|(?:failures|errors)=(\d{1,9})", re.I
)
# Of a failing command's output: what is read, and what is kept for comparing.
_MOST_READ, _MOST_KEPT, _MOST_LINES = 64 * 2**20, 8 * 2**20, 50_000
_LONGEST_LINE = 2_000
_SHOWN_DIFF_LINES = 200
_WORD = re.compile(r"[\w./+@-]+")
_NO_FILE = re.compile(r"^.*(?:no such file|not found|can(?:not|'t) (?:open|find|access)|does not exist).*", re.I | re.M)
_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_NO_NAME = re.compile(r"cannot import name '(\w+)' from '([\w.]+)'")
_NO_TEST = re.compile(r"^ERROR: not found: |^=* ?\d+ deselected in ", re.MULTILINE)


class CommandCheck(ClientCheck, frozen=True):
    """Runs a shell command, which must succeed and leave the tracked files as they are."""

    run: str  #: This shell command runs in the root of each side.
    proves: int | None = None  #: It shows this pull request's fix, so it runs on base too and should fail there.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.run.strip():
            raise ValueError("run is empty, so the check could never fail")
        require_address(self, self.run)

    @property
    def opaque_command(self) -> str:
        return self.run

    def is_affected_by(self, new_commits: Change, project: Project) -> bool:
        return True  # It may read the commits' messages.

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        return observe_as_client(self, context, lambda: self._observe_command(context))

    def _observe_command(self, context: CheckContext) -> list[Observation]:
        name, workspace, claimed = context.name, context.workspace, self.proves is not None
        finished = context.run_shell(self.run)
        output, ending = finished.tail(), f"The command {finished.ending}"
        if finished.exit_code is None:
            return [Observation(name, Outcome.TIMED_OUT, f"{ending}.", output)]
        last_line = output.strip().rpartition("\n")[2]
        to_prove = claimed and finished.exit_code and context.side == "base"
        if to_prove and (absent := next(_missing_on_base(workspace, self.run, output), None)):
            advice = "Name the check's own files as `files` in backport.toml."
            detail = f"It lacks {absent}, which the series adds. {advice}"
            return [Observation(name, Outcome.FAILED, detail, output, claimed=claimed, wrong_reason=True)]
        if finished.exit_code in _SHELL_CANNOT_RUN or (finished.exit_code and _PYTHON_CANNOT_RUN.match(last_line)):
            return [Observation(name, Outcome.UNAVAILABLE, f"The command cannot be run: {last_line}", output)]
        patch = workspace.rewrites()
        if not patch and finished.exit_code == 0:
            return [Observation(name, Outcome.PASSED, claimed=claimed)]
        rewritten = list(_rewrite_problems(patch))
        problems = (*rewritten, *exit_problems(finished, context.root))
        detail = f"{ending}: {last_line}" if last_line else f"{ending}."
        if patch:
            detail = f"The command rewrites {count(len(rewritten), 'file')}."
            output = f"{_keep_patch(patch, finished, workspace)}\n\n{output}"
        return [Observation(name, Outcome.FAILED, detail, output, problems, claimed=claimed)]


def exit_problems(finished: Finished, root: Path) -> tuple[Problem, ...]:
    """Returns what a command's failure is compared by: its exit code, and what it printed."""
    ending = f"The command {finished.ending}"
    return Problem(ending, f"{ending}.", killed=finished.exit_code in KILLED), *_output_problems(finished, root)


def _keep_patch(patch: bytes, finished: Finished, workspace: Workspace) -> str:
    """Saves the patch beside the log. Returns how to apply it, followed by its first lines."""
    file = finished.log.with_name("rewrite.patch")
    file.write_bytes(patch)
    common = workspace.git.text("rev-parse", "--path-format=absolute", "--git-common-dir")
    place = shlex.quote(str(file))
    if file.is_relative_to(common):
        place = f'"$(git rev-parse --git-common-dir)"/{file.relative_to(common)}'
    lines = patch.decode(errors="replace").splitlines()
    more = [f"… {len(lines) - _SHOWN_DIFF_LINES} more lines"] if len(lines) > _SHOWN_DIFF_LINES else []
    advice = f"To apply this, from the top of the checkout:\n  git apply {place}\nor run the command there.\n"
    return "\n".join([advice, *lines[:_SHOWN_DIFF_LINES], *more])


def _rewrite_problems(patch: bytes) -> Iterator[Problem]:
    for part in re.split(rb"^diff --git ", patch, flags=re.MULTILINE)[1:]:
        heading, *lines = part.split(b"\n")
        path = heading.decode(errors="replace").rpartition(" b/")[2]
        edits = hashlib.sha256(b"\n".join(line for line in lines if line.startswith((b"+", b"-")))).hexdigest()
        yield Problem(f"rewrites {path} {edits}", f"The command rewrites {path}")


def _output_problems(finished: Finished, root: Path) -> list[Problem]:
    """Returns a problem for each line of a failing command's output, with a key that ignores its numbers.

    A line that counts failures weighs as much as it counts, so that more of them is not the same.
    """
    too_long = [Problem(str(root), "Its output is too long to compare with base's")]
    if finished.log.stat().st_size > _MOST_READ:
        return too_long
    problems, kept = [], 0
    with finished.log.open(encoding="utf-8", errors="replace") as log:
        for raw in iter(lambda: log.readline(_LONGEST_LINE), ""):
            line = strip_colour(raw).replace(str(root), ".").strip()
            if not _UNINFORMATIVE.match(line):
                weight = sum(int(before or after) for before, after in _FAILURE_COUNT.findall(line))
                key = re.sub(r"s\b|[\s=^~_-]+", "", _VALUE.sub("#", line))
                # The rest of an overlong line may hold half of a secret.
                problems.append(Problem(key, line if len(raw) < _LONGEST_LINE else "a very long line", max(weight, 1)))
                kept += len(line)
            if len(problems) > _MOST_LINES or kept > _MOST_KEPT:
                return too_long
    return problems or [Problem("silence", "It printed no reason")]


def _missing_on_base(base: Workspace, command: str, output: str) -> Iterator[str]:
    """Yields what the command asked for that only the series brings. A failure for want of it proves nothing."""
    written, layout = base.project.change.written, base.project.layouts["head"]
    places = dict.fromkeys(place for path in written for place in (path, *folders_of(path)))
    absent = [place for place in places if not (base.root / place).exists()]
    named = {normpath(word) for word in _WORD.findall(command)}
    missed = {basename(word.rstrip("./")) for line in _NO_FILE.findall(output) for word in _WORD.findall(line)}
    yield from (place for place in absent if place in named or basename(place) in missed)
    changed = {name: path for path in written if path.endswith(".py") for name in layout.module_names(path)}
    names = _NO_NAME.findall(output)
    for module in (*_NO_MODULE.findall(output), *(f"{module}.{name}" for name, module in names)):
        yield from (path for name, path in changed.items() if path in absent and f"{name}.".startswith(f"{module}."))
    yield from (f"{module}.{name}" for name, module in names if module in changed)
    if _NO_TEST.search(output):
        yield "the test that the command names"
