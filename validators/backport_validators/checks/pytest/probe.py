"""Decides what pytest is asked to run on one side, and says what it left out."""

from collections.abc import Collection, Iterator

from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Observation, Outcome
from backport_evidence.text import count, first_few
from backport_validators.api.context import CheckContext
from backport_validators.checks.pytest.events import SESSION
from backport_validators.checks.pytest.process import Order, PytestProcess, PytestRequest
from backport_validators.checks.pytest.settings import PytestSettings, overlaps
from backport_validators.checks.pytest.widening import (
    have_users,
    left_out_of,
    unreached_files,
    wider_selections,
    worth_adding,
)
from backport_validators.python.definitions import definitions
from backport_validators.selection.progress import announcing
from backport_validators.selection.selector import Selection

_SOUND = (Outcome.PASSED, Outcome.SKIPPED)


class PytestProbe:
    def __init__(self, check: PytestSettings, context: CheckContext) -> None:
        self._check = check
        self._context = context
        self._listed = check.listed
        self._pytest = PytestProcess(check, context)

    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        affected = self._check.selects
        if only is not None or self._context.side == "base":
            tests = self._selection.tests if only is None and affected else only
            return self.observe_listed(tests, judges_exit=only is None)
        if affected:
            observations = self._observe_affected(self._selection)
        else:
            observations = self.observe_listed(None, whole=True)
            observations = [*self._unmatched(observations), *observations]
        self._context.executor.deselected_tests += self._deselected_new_tests()
        return observations

    def _deselected_new_tests(self) -> Iterator[str]:
        change, deselected = self._context.project.change, self._pytest.deselected
        for path in sorted(set(map(file_of, deselected))):
            if path in change.written:
                former = change.written[path] or path
                before, after = change.base.read([former]).get(former, b""), change.head.read([path]).get(path, b"")
                added = (definitions(after) or {}).keys() - (definitions(before) or {}).keys()
                yield from sorted(deselected.intersection(f"{path}::{name.replace('.', '::')}" for name in added))

    @property
    def _selection(self) -> Selection:
        return self._check.chosen(self._context.project)

    def observe_listed(
        self,
        only: Collection[str] | None,
        *,
        whole: bool = False,
        order: Order = "usual",
        judges_exit: bool = True,
        collect_only: bool = False,
    ) -> list[Observation]:
        # pytest gives up on a path or an id that it cannot find, so it gets files that exist, and filters.
        listed = self._existing(self._listed)
        filters = [self._listed] if self._listed else []
        if only is not None:
            only = [test for test in self._existing(only) if not self._listed or overlaps(test, listed)]
            filters.append(only)
        if only == [] or (self._listed and not listed):
            return []
        files = [file_of(entry) for entry in listed if only is None or overlaps(entry, only)]
        run = self._pytest.run_whole if whole else self._pytest.run
        return run(
            PytestRequest(
                list(dict.fromkeys(files)), filters, order, judges_exit=judges_exit, collect_only=collect_only
            )
        )

    def _unmatched(self, observations: list[Observation]) -> Iterator[Observation]:
        """Reports the entries of `select` that name nothing, unless a failure to collect explains it."""
        broken = {seen.id for seen in observations if seen.container and seen.outcome is not Outcome.PASSED}
        ids = [*(seen.id for seen in observations), *self._pytest.elsewhere]
        for entry in self._listed:
            found = entry == "." or any(names_test(entry, id) for id in ids)
            if not self._existing([entry]) or not (found or broken & {file_of(entry), SESSION}):
                yield Observation(entry, Outcome.NOT_RUN, "`select` names it, but head has no such test.", group=entry)

    def _observe_affected(self, selection: Selection) -> list[Observation]:
        tests = selection.tests
        self._context.remark(f"The change reaches {count(len(tests), 'test file')}.")
        if selection.only_imported:
            self._context.remark(f"Only the import matters for {len(selection.only_imported)} of them.")
        if selection.spared:
            spared, commits = count(len(selection.spared), "test"), " and ".join(selection.traced_at)
            self._context.remark(f"Tracing spares {spared} that passed at {commits} and ran no changed code.")
        for remark in traces.remarks if (traces := self._context.project.traces) else ():
            self._context.remark(remark)
        observations = self._run_selected(selection)
        if observations[-1].outcome is Outcome.PASSED:
            collected = {observation.group for observation in observations}
            for path in sorted(set(tests).intersection(self._context.project.change.written) - collected):
                self._context.warn(path, "The series changes it, but pytest's settings leave it out.")
        return observations

    def _run_selected(self, selection: Selection) -> list[Observation]:
        """Runs the selected tests, or all tests where there is doubt that those are enough."""
        project, tests = self._context.project, selection.tests
        layout, arguments = project.layouts["head"], self._check.arguments(project)
        left_out = left_out_of(selection, layout, arguments)
        # Whatever pytest finds that the selection does not know of runs too, and the project's own settings still hold.
        everything = PytestRequest([], [], "ranked", ranks=tests)
        can_widen = bool(left_out or selection.only_imported or selection.spared or (not tests and layout.uses_pytest))
        observations = [Observation(SESSION, Outcome.SKIPPED, "The change reaches no test.")]
        if can_widen and (unreached := unreached_files(project, selection, arguments)):
            self._context.remark(f"No test is known to use {first_few(unreached, 3)}, so every test ran.")
            return self._pytest.run_whole(everything)
        if tests:
            selected = everything._replace(
                only_imported=selection.only_imported, left_out=left_out, spared=selection.spared
            )
            observations = self._with_whole_red_files(selected, self._pytest.run_whole(selected))
        # The first shard has the files that no shard was dealt.
        can_widen &= not self._pytest.is_out_of_time
        if can_widen and project.shard.number == 1 and (unrun := self._context.unrun_files()):
            return self._widened(selection, observations, unrun)
        return observations

    def _widened(self, selection: Selection, observations: list[Observation], unrun: list[str]) -> list[Observation]:
        """Adds the tests that may reach the change by a computed name until it has run, and then perhaps all others."""
        context, project = self._context, self._context.project
        layout, arguments = project.layouts["head"], self._check.arguments(project)
        shown, everything = first_few(unrun, 3), PytestRequest([], [], "ranked")
        context.executor.announce(f"the change to {shown} did not run, so more tests are sought")
        with announcing(context.executor.announce):
            wider = self._check.affected(project.change.only(*unrun), project, with_lookups=True)
        partly_run = {*selection.only_imported, *map(file_of, selection.spared)}
        added, is_done = 0, False
        for files in wider_selections(selection, worth_adding(wider, layout, observations)):
            left_out = left_out_of(selection._replace(tests=files), layout, arguments)
            observations = self._go_on(observations, partly_run, everything._replace(ranks=files, left_out=left_out))
            partly_run, added = set(), len(files) - len(selection.tests)
            if is_done := self._pytest.is_out_of_time or not (unrun := context.unrun_files()):
                break
        if not is_done and self._needs_every_test(unrun, partly_run.intersection(wider.users)):
            context.remark(f"Those did not run the change to {shown}, so every test ran.")
            return self._go_on(observations, partly_run, everything._replace(ranks=[*selection.tests, *wider.tests]))
        if added:
            more = count(added, "more test file")
            context.remark(f"Those did not run the change to {shown}, so {more} that may look it up ran too.")
        return observations

    def _needs_every_test(self, unrun: list[str], partly_run_users: Collection[str]) -> bool:
        """Whether widening must go on after the tests that may look the change up."""
        project = self._context.project
        if partly_run_users or not self._context.has_run_enough():
            return True
        # Most ML backports have a file that only a GPU runs. The whole suite would take hours to confirm that.
        return not have_users(project, unrun, self._check.arguments(project))

    def _go_on(self, earlier: list[Observation], partly_run: set[str], request: PytestRequest) -> list[Observation]:
        """Runs more files. If the process itself ended badly, all run again, so that this is not lost."""
        has_failed = any(test.id == SESSION and test.outcome not in _SOUND for test in earlier)
        done = [test for test in earlier if not (has_failed or test.container or test.group in partly_run)]
        found = self._pytest.run(request, done)
        return found if self._pytest.is_out_of_time else [*done, *found]

    def _with_whole_red_files(self, request: PytestRequest, observations: list[Observation]) -> list[Observation]:
        """Runs again if a file that ran in part has a failure, which may be for want of its spared tests."""
        failed = {test.group for test in observations if test.outcome is Outcome.FAILED and not test.container}
        if not (files := sorted(set(map(file_of, request.spared)) & failed)):
            return observations
        self._context.remark(f"A test failed in {first_few(files, 3)}, so no test there is spared after all.")
        request = request._replace(spared=[test for test in request.spared if file_of(test) not in failed])
        return self._with_whole_red_files(request, self._pytest.run(request, ()))

    def _existing(self, ids: Collection[str]) -> list[str]:
        return [id for id in ids if (self._context.root / file_of(id)).exists()]
