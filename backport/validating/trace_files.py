"""Reads and writes the files that carry traces from one machine to another."""

from pathlib import Path

from backport_evidence.errors import RefusedError
from backport_evidence.storage import codec
from backport_evidence.text import count
from backport_validators.selection.tracing.traces import TraceSet


def read_traces(file: Path) -> TraceSet:
    hint = "Make it with `backport validate --export-trace FILE`, or leave out --trace."
    try:
        return codec.decode_versioned(file.read_text(encoding="utf-8-sig"), TraceSet, str(file))
    except OSError as error:
        raise RefusedError(f"{file} cannot be read: {error.strerror}.", hint=hint) from error
    except ValueError as error:
        raise RefusedError(f"{file} is not a trace: {error}", hint=hint) from error


def write_traces(file: Path, traces: TraceSet) -> str:
    """Writes the file, and returns what to tell the user."""
    codec.save(file, traces)
    tests = {(name, test) for name, own in traces.checks.items() for trace in own for test in trace.tests}
    if not tests:
        return f"Wrote {file}, but it spares nothing: no traced test passed with all its calls seen."
    return f"Wrote {file}, with {count(len(tests), 'test')}. Next: backport validate --trace {file}"
