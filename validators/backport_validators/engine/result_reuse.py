"""Reuses what earlier runs did for a check: a result that still holds, or the work of a run that was cut short."""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import CheckResult, Run, Verdict
from backport_evidence.storage import codec
from backport_evidence.storage.store import Store
from backport_validators.api.suite import INTERRUPTED
from backport_validators.dependencies.version_bump import only_bumps_version
from backport_validators.engine.cache_key import describe_inputs
from backport_validators.engine.group_runner import RunSpec
from backport_validators.engine.schedule import first_trigger
from backport_validators.system.disk_cache import digest
from backport_validators.system.git import to_text
from backport_validators.system.git_trees import Change

_MARKS = "marks"
_log = logging.getLogger(__name__)


class ResultCache:
    """Finds earlier runs by marks: empty files in a run's folder, named by a digest, which go when the run does."""

    def __init__(self, spec: RunSpec, store: Store, *, fresh: bool) -> None:
        self._fresh = fresh
        self._spec = spec
        self._store = store
        self._runs: dict[str, Run | None] = {}
        self._follow_ups: dict[str, Change | None] = {}

    def result(self, name: str) -> CheckResult | None:
        """Returns the check's last result under the same conditions, if no commit since can change it."""
        spec = self._spec
        run = self._marked_run(digest("result", spec.keys[name]))
        result = next((result for result in run.results if result.check.name == name), None) if run else None
        if run is None or result is None or not _is_settled(result):
            return None
        commits = {stop.cause.commit for stop in spec.series.stops}
        ran_on = result.carried_from or run.subject.head
        if any(cause.commit not in commits for finding in result.findings for cause in finding.caused_by):
            reason = "it blames a commit that is no longer in the series"
        elif describe_inputs(result.inputs, spec.loaded.places) != result.inputs:
            reason = "a file that it read has changed"
        elif self._is_affected(name, ran_on, {*result.lines_run.seen, *result.lines_run.assumed}):
            reason = "the commits since may change it"
        else:
            return replace(result, carried_from=ran_on)
        _log.debug("%s: its result at %s is not carried over, because %s", name, ran_on[:8], reason)
        return None

    def bring_files(self, result: CheckResult, run: Run) -> None:
        """Links an earlier result's files into this run, whose folder must hold all that its report points to."""
        if result.run:
            _link_tree(self._folder(result.run, result.check.name), self._folder(run.id, result.check.name))

    def begin(self, name: str, run: Run) -> None:
        """Notes that the check has begun, and hands it what an interrupted run on the same head left."""
        key = digest("begun", self._spec.keys[name], run.subject.head)
        before = self._marked_run(key)
        if before and all(result.check.name != name for result in before.results):
            _link_tree(self._folder(before.id, name), self._folder(run.id, name) / INTERRUPTED)
        self._mark(run, key)

    def finish(self, name: str, run: Run) -> None:
        self._mark(run, digest("result", self._spec.keys[name]))

    def _mark(self, run: Run, key: str) -> None:
        folder = self._store.run_folder(run.id) / _MARKS
        folder.mkdir(exist_ok=True)
        (folder / key).touch()

    def _folder(self, run_id: str, name: str) -> Path:
        return self._store.run_folder(run_id) / "checks" / name

    def _marked_run(self, key: str) -> Run | None:
        """Returns the newest run with that mark."""
        names = (mark.parents[1].name for mark in self._store.run_folder("").glob(f"*/{_MARKS}/{key}"))
        run_id = None if self._fresh else max(filter(str.isdecimal, names), key=int, default=None)
        if run_id and run_id not in self._runs:
            self._runs[run_id] = None
            with suppress(RefusedError):
                self._runs[run_id] = codec.load(self._store.run_folder(run_id) / "run.json", Run)
        return self._runs[run_id] if run_id else None

    def _is_affected(self, name: str, earlier_head: str, recorded: set[str]) -> bool:
        git, project, check = self._spec.checkout, self._spec.projects[name], self._spec.loaded.config.checks[name]
        head = project.change.head.commit
        if earlier_head == head:
            return False
        if earlier_head not in self._follow_ups:
            self._follow_ups[earlier_head] = Change(git, earlier_head, head) if git.commit_id(earlier_head) else None
        follow_up = self._follow_ups[earlier_head]
        if follow_up is None or recorded.intersection(follow_up.paths):  # The numbers of its lines may have moved.
            return True
        if check.is_model_check and only_bumps_version(follow_up, to_text(self._spec.loaded.content)):
            return False
        if check.paths:
            return first_trigger(check.paths, follow_up.paths) is not None
        # Selection reads the commits, so it knows nothing of tests that the configuration lays over them.
        unseen_tests = any(map(project.layouts["head"].supports_tests, self._spec.loaded.shared))
        return (unseen_tests and bool(follow_up.paths)) or check.is_affected_by(follow_up, project)


def _is_settled(result: CheckResult) -> bool:
    """Whether the result is a real verdict. A time-out, a kill or a failed start may be the machine's fault."""
    blocking = {finding.verdict for finding in result.findings if finding.blocks}
    return not result.disturbed and blocking.isdisjoint((Verdict.INCONCLUSIVE, Verdict.NOT_RUN))


def _link_tree(source: Path, target: Path) -> None:
    def link(file: str, copy: str) -> None:
        try:
            os.link(file, copy)
        except OSError:
            shutil.copyfile(file, copy)

    if source.is_dir():
        shutil.copytree(source, target, copy_function=link)
