"""Turns the events of one pytest process into observations."""

import re
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from posixpath import basename

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.ids import file_of
from backport_evidence.model.run import Leak, Observation, Outcome, Problem
from backport_evidence.model.shards import IDLE
from backport_evidence.storage import codec
from backport_validators.python.project_layout import Layout, folders_of
from backport_validators.system.process import KILLED, Finished
from backport_validators.workspace.workspace import Project

SESSION = "(pytest)"
_OK, _TESTS_FAILED, _USAGE_ERROR, _NO_TESTS = 0, 1, 4, 5
_ROOM_FOR_OUTPUT = 4_000_000  # characters, for all failures of a process
_MODULES = (".py", ".pyi", ".pyx")
_NO_ROOM = "Too many tests failed to keep each one's output. It is in the log."


class _Event(Struct, gc=False):
    event: str
    id: str = ""
    time: float = 0.0
    seconds: float = 0.0
    phase: str = ""
    outcome: str = ""
    message: str = ""
    whole_message: str = ""
    failed_import: str = ""
    output: str = ""
    error: str = ""
    statements: tuple[str, ...] = ()
    subtest: str = ""
    missing: bool = False
    no_name: bool = False
    no_file: str = ""
    raised_in: str = ""
    process: int = 0
    leaks: tuple[Leak, ...] = ()


class Events:
    """Reads the file in which our plugin records what pytest does, even while it is being written."""

    def __init__(self, path: Path, project: Project) -> None:
        self.path = path
        self._project = project
        self.elsewhere: list[str] = []
        self.deselected: set[str] = set()  # the functions of which pytest's settings leave out a case
        self.files: Counter[str] = Counter()  # how many tests each has
        self.ended: Counter[str] = Counter()  # how many of those have ended
        self.seconds: dict[str, float] = defaultdict(float)  # and how long they took
        self.processes: set[int] = set()
        self.last_file = ""  # that of the test that began last
        self._position = 0
        self._collected: dict[str, None] = {}
        self._running: dict[str, float] = {}  # when each unfinished test began
        self._starts: dict[str, tuple[tuple[int, int], tuple[Leak, ...]]] = {}
        self._ended: set[str] = set()
        self._called: set[str] = set()  # the tests whose own body ran
        self._containers: dict[str, None] = {}
        self._troubles: dict[str, list[_Event]] = defaultdict(list)  # a test's failures and skips
        self._finished = False
        self._spared = False  # whether the selection dropped a test
        self._damaged = False  # whether a line could not be read
        self._room = _ROOM_FOR_OUTPUT

    @property
    def done(self) -> int:
        return len(self._ended)

    @property
    def total(self) -> int:
        return len(self._collected)

    @property
    def failed(self) -> set[str]:
        return {test for test, events in self._troubles.items() if any(event.outcome == "failed" for event in events)}

    @property
    def failed_tests(self) -> set[str]:
        """Those of `failed` that are tests, and not files that cannot be collected."""
        return {test for test in self.failed if test in self._collected}

    def read(self) -> None:
        """Takes in the whole lines that were written since the last call."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._position += len(line)
                try:
                    self._record(codec.decode(line.decode(), _Event))
                except ValueError:
                    self._damaged = True

    def observations(self, finished: Finished, *, demand_tests: bool) -> list[Observation]:
        self.read()
        seen = [self._reported(id, container=True) for id in self._containers if id not in self._collected]
        seen += [self._with_position(self._observe_test(id, finished)) for id in self._collected]
        return [*seen, self._observe_session(finished, seen, demand_tests)]

    def results_so_far(self, reason: str) -> list[Observation]:
        """Returns what has been read of a process that we stopped. For `reason`, the other tests are not run."""
        seen = [self._reported(id, container=True) for id in self._containers if id not in self._collected]
        failed = self.failed
        for id in self._collected:
            unrun = Observation(id, Outcome.NOT_RUN, reason, group=file_of(id))
            seen.append(self._with_position(self._reported(id)) if self._has_result(id) or id in failed else unrun)
        return seen

    def reusable_results(self) -> list[Observation]:
        """Returns, of an interrupted process, the tests of each file that ended with no failure and no leak."""
        self.read()
        ended = {id: self._reported(id) for id in self._collected if self._has_result(id)}
        unsound = (id for id in self._collected if id not in ended or ended[id].outcome is Outcome.FAILED)
        leaking = {leak.by for _, leaks in self._starts.values() for leak in leaks}
        left = {file_of(id) for id in (*unsound, *leaking)}
        return [] if self._damaged else [test for test in ended.values() if test.group not in left]

    def _with_position(self, test: Observation) -> Observation:
        if test.id not in self._starts:
            return test
        turn, leaks = self._starts[test.id]
        return replace(test, turn=turn, leaks=leaks)

    def _has_result(self, test_id: str) -> bool:
        return test_id in self._ended and (test_id in self._called or test_id in self._troubles)

    def _record(self, event: _Event) -> None:
        event.id = sys.intern(event.id)  # Every run of a large suite names the same tests.
        if event.event == "collected":
            self.files[file_of(event.id)] += event.id not in self._collected  # Each xdist worker lists them all.
            self._collected[event.id] = None
        elif event.event == "elsewhere":
            self.elsewhere.append(event.id)
        elif event.event == "deselected":
            self.deselected.add(event.id)
        elif event.event == "start":
            self._running[event.id], self.last_file = event.time, file_of(event.id)
            self.processes.add(event.process)
            self._starts[event.id] = (event.process, len(self._starts)), event.leaks
        elif event.event == "spared":
            self._spared = True
        elif event.event == "finish":
            self._finished = True
        else:
            self._record_result(event)

    def _record_result(self, event: _Event) -> None:
        if event.outcome in ("failed", "skipped"):
            self._room -= len(event.output)
            self._troubles[event.id].append(event if self._room > 0 else replace(event, output=_NO_ROOM))
        self.seconds[file_of(event.id)] += event.seconds
        if event.phase == "collect":
            self._containers[event.id] = None
        elif event.phase == "call" and event.outcome in ("passed", "failed"):
            self._called.add(event.id)
        elif event.phase == "teardown":
            self._running.pop(event.id, None)
            self.ended[file_of(event.id)] += event.id not in self._ended
            self._ended.add(event.id)

    def _observe_test(self, test_id: str, finished: Finished) -> Observation:
        group = file_of(test_id)
        failed = any(event.outcome == "failed" for event in self._troubles.get(test_id, ()))
        if test_id in self._running and finished.exit_code is not None and not failed:
            text = f"The process ended in the middle of this test; pytest {finished.ending}."
            problems = (Problem(f"crash {finished.exit_code}", text, killed=finished.exit_code in KILLED),)
            return Observation(test_id, Outcome.FAILED, text, finished.tail(), problems, group)
        # A test that merely happened to be running when the time was up is not to blame.
        if test_id in self._running and not failed and time.time() - self._running[test_id] > finished.seconds / 4:
            text = f"It was still running when pytest {finished.ending}."
            return Observation(test_id, Outcome.TIMED_OUT, text, finished.tail(), group=group)
        if failed or self._has_result(test_id):
            return self._reported(test_id)
        return Observation(test_id, Outcome.NOT_RUN, f"pytest {finished.ending} without running it.", group=group)

    def _reported(self, test_id: str, *, container: bool = False) -> Observation:
        """Returns what pytest reported for an id. Of several results, the worst wins."""
        group = file_of(test_id)
        troubles = self._troubles.get(test_id, [])
        failures = [event for event in troubles if event.outcome == "failed"]
        if not failures:
            skipped = troubles and test_id not in self._called
            outcome, detail = (Outcome.SKIPPED, troubles[0].message) if skipped else (Outcome.PASSED, "")
            return Observation(test_id, outcome, detail, group=group, container=container)
        # Every xdist worker reports a failure to collect. Other repeats are subtests, and each counts.
        problems = tuple(map(_problem, failures[:1] if container else failures))
        if container and (module := failures[0].failed_import) and not _is_own_module(module, self._project):
            problems = (replace(problems[0], dependency=module),)
        output = "\n\n".join(dict.fromkeys(event.output for event in failures))
        wrong_reason = container or all(self._tested_nothing(event, group) for event in failures)
        return Observation(test_id, Outcome.FAILED, "", output, problems, group, container, wrong_reason=wrong_reason)

    def _tested_nothing(self, event: _Event, test_file: str) -> bool:
        """Whether the test itself, and not the product, asked for something that only the series brings."""
        if event.missing:
            return True
        if not (event.no_name or event.no_file):
            return False
        change = self._project.change
        by_test = not event.raised_in or self._project.layouts["head"].supports_tests(event.raised_in)
        if event.no_name:
            return by_test
        added = [path for path, old in change.written.items() if old != path]
        names = {basename(place) for path in added for place in (path, *folders_of(path))}
        wanted = [name for name in names if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w./-])", event.no_file)]
        # The product may only have opened what the test handed to it.
        text = change.head.read([test_file]).get(test_file, b"").decode(errors="replace") if wanted else ""
        return any(by_test or name in text for name in wanted)

    def _observe_session(self, finished: Finished, seen: list[Observation], demand_tests: bool) -> Observation:
        """Returns the observation of the process as a whole, which shows what no test explains."""
        outcomes = {observation.outcome for observation in seen}
        expected = (_OK, _NO_TESTS, _TESTS_FAILED) if Outcome.FAILED in outcomes else (_OK, _NO_TESTS)
        outcome, detail = Outcome.PASSED, ""
        if self._damaged:
            outcome, detail = Outcome.NOT_RUN, "pytest's results could not all be read."
        elif self._running:
            pass  # The test that was cut short tells of it, and the others are not run.
        elif finished.exit_code is None:
            outcome, detail = Outcome.TIMED_OUT, f"pytest {finished.ending}."
        elif not self._finished or finished.exit_code == _USAGE_ERROR:
            outcome, detail = Outcome.UNAVAILABLE, f"pytest {finished.ending}: {_last_error(finished)}"
        elif finished.exit_code not in expected:
            outcome = Outcome.FAILED if self._called else Outcome.UNAVAILABLE
            detail = f"pytest {finished.ending}, which no test explains."
        elif demand_tests and not self._called and self._spared:
            return Observation(SESSION, Outcome.SKIPPED, "The change reaches no test that runs here.", container=True)
        elif demand_tests and not self._called and self.elsewhere:
            return Observation(IDLE, Outcome.SKIPPED, "No test ran in this shard.", container=True)
        elif demand_tests and not self._called:
            reason = "pytest's settings deselect them all" if self.deselected else "none was collected"
            reason = "each was skipped or could not be set up" if self._collected else reason
            outcome, detail = Outcome.NOT_RUN, f"No test ran: {reason}."
        output = "" if outcome is Outcome.PASSED else finished.tail()
        problems = (Problem(f"exit {finished.exit_code}", detail, killed=finished.exit_code in KILLED),)
        return Observation(SESSION, outcome, detail, output, problems, container=True)


def _problem(event: _Event) -> Problem:
    error = event.error or re.sub(r"\d+|s\b", "", event.message)
    key = "\n".join([event.phase, error, event.subtest, *event.statements])
    prefix = {"call": "", "collect": "Cannot be collected: "}.get(event.phase, f"In {event.phase}: ")
    messages = (sys.intern(event.whole_message),) if event.whole_message else ()
    return Problem(sys.intern(key), prefix + event.message, messages=messages)


def _is_own_module(module: str, project: Project) -> bool:
    """Whether the module's top package is the project's, on either side or where the series came from."""
    top, upstream = module.partition(".")[0], project.change.upstream
    layouts = [*project.layouts.values(), *([Layout(upstream)] if upstream else [])]
    sources = ((layout, path) for layout in layouts for path in layout.tree.files if path.endswith(_MODULES))
    return any(name.partition(".")[0] == top for layout, path in sources for name in layout.module_names(path))


def _last_error(finished: Finished) -> str:
    lines = [line.strip() for line in finished.tail().splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower()]
    return (errors or lines or ["it printed nothing."])[-1].removeprefix("E ").strip()
