"""Records what the test files that passed at a commit ran there."""

from collections import defaultdict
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
    """The latest traces, newest first. A test file is in one of them at most."""

    traces: list[Trace] = []

    def after(self, newest: Trace, ran: set[str]) -> "TraceHistory":
        """Returns the history with a new trace. `ran` holds the files that have just run, however they ended."""
        traces = [newest]
        for old in self.traces:
            files = {file: lines for file, lines in old.files.items() if file not in ran}
            traces.append(Trace(old.commit, old.shared, files))
        return TraceHistory([trace for trace in traces if trace.files][:_KEPT])


class _Calls(Struct):
    ran: dict[str, Lines]
    opaque: list[str]


def read_trace(folder: Path, commit: str, observations: list[Observation]) -> Trace:
    """Returns the trace that the processes of one run of pytest have left in `folder`."""
    try:
        processes = [msgspec.json.decode(file.read_bytes(), type=_Calls) for file in folder.glob("calls-*.json")]
    except msgspec.DecodeError:
        processes = []
    unsound = {test.group for test in observations if test.outcome not in (Outcome.PASSED, Outcome.SKIPPED)}
    unsound.update(file for process in processes for file in process.opaque if file != _SHARED)
    files = set() if None in unsound else {file for process in processes for file in process.ran} - unsound - {_SHARED}

    def lines_of(file: str) -> Lines:
        joined: dict[str, set[int]] = defaultdict(set)
        for process in processes:
            for path, lines in process.ran.get(file, {}).items():
                joined[path].update(lines)
        return {path: sorted(lines) for path, lines in joined.items()}

    return Trace(commit, lines_of(_SHARED), {file: lines_of(file) for file in sorted(files)})
