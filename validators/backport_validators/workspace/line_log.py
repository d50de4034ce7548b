"""Has head's processes record which changed lines they run, and reads what they wrote."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from backport_evidence.model.coverage import ChangedFile, LinesRun, Probes


class LineLog:
    """One file that all processes of a side append to. Checks run there in turn, so each entry has one owner."""

    def __init__(self, root: Path, files: Sequence[ChangedFile]) -> None:
        self.files = files
        self.saw_python = False  # whether a Python process has loaded the recorder
        self._root = f"{root}/"
        self._log, self._settings = root.with_suffix(".lines"), root.with_suffix(".watched")
        self._position = 0
        self._client = ""  # the test that is calling a server
        self._by_test: dict[str, dict[str, set[tuple[str, int]]]] = defaultdict(lambda: defaultdict(set))
        watched: dict[str, list[tuple[int, ...]]] = defaultdict(list)
        for file in files:
            for statement in file.statements:
                watched[self._root + file.path].append(statement.probes)
        self._all = {(path, probe) for path, groups in watched.items() for probes in groups for probe in probes}
        self.variables: dict[str, str] = {}  # what makes a new process record, while `recording`
        self._orders = {"log": str(self._log), "watched": watched}
        if watched:
            self._log.touch()
            self._settings.write_text(json.dumps(self._orders))

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Forgets what was recorded before, and has the processes that start meanwhile record."""
        self.read()
        self._by_test.clear()
        self.variables = {"BACKPORT_LINES": str(self._settings)} if self._all else {}
        try:
            yield
        finally:
            self.variables = {}
            self.read()
            self._client = ""

    def log_calls(self) -> Path:
        """For the rest of this `recording`, has new processes log every call of the side's code. Returns the log."""
        log, settings = self._log.with_suffix(".calls"), self._log.with_suffix(".traced")
        log.write_bytes(b"")
        settings.write_text(json.dumps({**self._orders, "calls": {"log": str(log), "root": self._root}}))
        self.variables = {"BACKPORT_LINES": str(settings)}
        return log

    def read(self, owner: str = "") -> None:
        """Takes in the new entries. Those that name no test are filed under `owner`."""
        if not self._all:
            return
        entries, self._position = self._entries_from(self._position)
        for test, kind, path, probe in entries:
            self.saw_python = True
            test = test or self._client or owner
            if kind == "began":
                self._client = test
            elif kind == "unseen":
                self._by_test[test]["assumed"] |= self._all
            elif kind != "started":
                self._by_test[test][kind].add((path, probe))

    @property
    def end(self) -> int:
        return self._log.stat().st_size if self._all else 0

    def files_run_since(self, end: int) -> set[str]:
        """Returns the files whose changed lines were seen to run after the log had that `end`. It takes nothing in."""
        entries = self._entries_from(end)[0] if self._all else []
        return {path.removeprefix(self._root) for _, kind, path, _ in entries if kind == "seen"}

    def _entries_from(self, position: int) -> tuple[list[tuple[str, str, str, int]], int]:
        with self._log.open("rb") as log:
            log.seek(position)
            new = log.read().rpartition(b"\n")[0]  # The last line may still be being written.
        entries = []
        for line in new.splitlines():
            with suppress(ValueError):  # A full disk may cut a line short, which only loses evidence.
                test, kind, path, probe = json.loads(line)
                entries.append((test, kind, path, probe))
        return entries, position + len(new) + bool(new)

    def lines_of(self, tests: Iterable[str] | None) -> LinesRun:
        """Returns what ran in these tests, or with None in any. "" stands for what ran outside all tests."""
        found = [self._by_test[test] for test in (self._by_test if tests is None else tests) if test in self._by_test]
        seen, assumed = ({hit for hits in found for hit in hits[kind]} for kind in ("seen", "assumed"))
        return LinesRun(self._by_path(seen), self._by_path(assumed - seen))

    def by_test(self) -> dict[str, LinesRun]:
        return {test: self.lines_of([test]) for test in self._by_test}

    def _by_path(self, hits: Iterable[tuple[str, int]]) -> Probes:
        probes: dict[str, list[int]] = defaultdict(list)
        for path, probe in sorted(hits):
            probes[path.removeprefix(self._root)].append(probe)
        return {path: tuple(own) for path, own in probes.items()}
