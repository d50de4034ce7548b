"""What earlier runs did for a check: a result that still holds, or the work of a run that was cut short."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import CheckResult, Run, Verdict
from backport_evidence.storage import codec
from backport_evidence.storage.store import Store
from backport_validators.api.check import INTERRUPTED
from backport_validators.engine.cache_key import describe_inputs
from backport_validators.engine.run_spec import RunSpec
from backport_validators.engine.schedule import first_trigger
from backport_validators.system.disk_cache import digest
from backport_validators.system.git_trees import Change

_MARKS = "marks"


class ResultCache:
    """A run's folder has a mark for each thing that can be taken from it. So marks go when the run does."""

    def __init__(self, job: RunSpec, store: Store, *, fresh: bool) -> None:
        self._fresh = fresh
        self._job = job
        self._store = store
        self._runs: dict[str, Run | None] = {}
        self._follow_ups: dict[str, Change | None] = {}

    def result(self, name: str) -> CheckResult | None:
        """The check's last result under the same conditions, if it was a verdict and no commit since can reach it."""
        job = self._job
        run = self._run(digest("result", job.keys[name]))
        result = next((each for each in run.results if each.check.name == name), None) if run else None
        if run is None or result is None or not _is_settled(result):
            return None
        commits = {stop.cause.commit for stop in job.series.stops}
        holds = (
            all(cause.commit in commits for each in result.findings for cause in each.caused_by)
            and describe_inputs(result.inputs, job.loaded.places) == result.inputs
            and not self._is_reached(name, result.carried_from or run.subject.head)
        )
        return replace(result, carried_from=result.carried_from or run.subject.head) if holds else None

    def bring_files(self, result: CheckResult, run: Run) -> None:
        """A run's folder holds all that its report points to."""
        if result.run:
            _link_tree(self._folder(result.run, result.check.name), self._folder(run.id, result.check.name))

    def begin(self, name: str, run: Run) -> None:
        """Notes that the check has begun, and hands it what an interrupted run on the same head left."""
        key = digest("begun", self._job.keys[name], run.subject.head)
        before = self._run(key)
        if before and all(each.check.name != name for each in before.results):
            _link_tree(self._folder(before.id, name), self._folder(run.id, name) / INTERRUPTED)
        self._mark(run, key)

    def finish(self, name: str, run: Run) -> None:
        self._mark(run, digest("result", self._job.keys[name]))

    def _mark(self, run: Run, key: str) -> None:
        folder = self._store.run_folder(run.id) / _MARKS
        folder.mkdir(exist_ok=True)
        (folder / key).touch()

    def _folder(self, run_id: str, name: str) -> Path:
        return self._store.run_folder(run_id) / "checks" / name

    def _run(self, key: str) -> Run | None:
        """The newest one with that mark."""
        names = (mark.parents[1].name for mark in self._store.run_folder("").glob(f"*/{_MARKS}/{key}"))
        run_id = None if self._fresh else max(filter(str.isdecimal, names), key=int, default=None)
        if run_id and run_id not in self._runs:
            self._runs[run_id] = None
            with suppress(RefusedError):
                self._runs[run_id] = codec.load(self._store.run_folder(run_id) / "run.json", Run)
        return self._runs[run_id] if run_id else None

    def _is_reached(self, name: str, earlier_head: str) -> bool:
        git, project, check = self._job.checkout, self._job.project, self._job.loaded.config.checks[name]
        head = project.change.head.commit
        if earlier_head == head:
            return False
        if earlier_head not in self._follow_ups:
            self._follow_ups[earlier_head] = Change(git, earlier_head, head) if git.commit_id(earlier_head) else None
        follow_up = self._follow_ups[earlier_head]
        if follow_up is None:
            return True
        if check.paths:
            return first_trigger(check.paths, follow_up.paths) is not None
        # Selection reads the commits, so it knows nothing of tests that the configuration lays over them.
        unseen_tests = any(map(project.layouts["head"].supports_tests, self._job.loaded.shared))
        return (unseen_tests and bool(follow_up.paths)) or check.is_reached(follow_up, project)


def _is_settled(result: CheckResult) -> bool:
    undecided = (each.blocks and each.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_RUN) for each in result.findings)
    return not (result.disturbed or any(undecided))


def _link_tree(source: Path, target: Path) -> None:
    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:
            shutil.copyfile(file, copy)

    if source.is_dir():
        shutil.copytree(source, target, copy_function=link)
