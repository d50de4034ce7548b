"""What the test files that passed at a commit ran there."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from backport_evidence.model.run import Observation, Outcome

Lines = dict[str, list[int]]  # for each module, the first lines of the functions that ran; 0 for its import
_SHARED = ""
_KEPT = 8


class Trace(Struct):
    commit: str
    shared: Lines  # what may have served any test
    files: dict[str, Lines]


class TraceHistory(Struct):
    """The newest comes first. A test file is in one trace at most."""

    traces: list[Trace] = []

    def after(self, newest: Trace, ran: set[str]) -> "TraceHistory":
        """`ran` holds the files whose tests have just run, however they ended."""
        older = (
            Trace(each.commit, each.shared, {file: lines for file, lines in each.files.items() if file not in ran})
            for each in self.traces
        )
        return TraceHistory([each for each in (newest, *older) if each.files][:_KEPT])


class _Calls(Struct):
    ran: dict[str, Lines]
    opaque: list[str]


def read_trace(folder: Path, commit: str, observations: list[Observation]) -> Trace:
    """From what the processes of one run of pytest have left in `folder`."""
    try:
        processes = [msgspec.json.decode(file.read_bytes(), type=_Calls) for file in folder.glob("calls-*.json")]
    except msgspec.DecodeError:
        processes = []
    unsound = {each.group for each in observations if each.outcome not in (Outcome.PASSED, Outcome.SKIPPED)}
    unsound.update(file for each in processes for file in each.opaque if file != _SHARED)
    files = set() if None in unsound else {file for each in processes for file in each.ran} - unsound - {_SHARED}

    def lines_of(file: str) -> Lines:
        return _joined(each.ran.get(file, {}) for each in processes)

    return Trace(commit, lines_of(_SHARED), {file: lines_of(file) for file in sorted(files)})


def _joined(parts: Iterable[Lines]) -> Lines:
    joined: dict[str, set[int]] = defaultdict(set)
    for part in parts:
        for path, lines in part.items():
            joined[path].update(lines)
    return {path: sorted(lines) for path, lines in joined.items()}
