"""The `pytest` kind: a result for each test, from the project's own interpreter and plugins."""

import json
import shlex
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from posixpath import basename, dirname, normpath
from typing import ClassVar

from backport_evidence.reports.words import count
from backport_evidence.runs import Observation, Outcome
from backport_validators.check import Check, Probe, SeriesTests
from backport_validators.journal import Journal
from backport_validators.kinds.pytest_events import SESSION, Events
from backport_validators.layout import folders_of
from backport_validators.resources import Resources
from backport_validators.selection import Selection, affected_tests
from backport_validators.trees import is_within
from backport_validators.workspace import Project, Workspace

# One broken file, or -x in the project's settings, must not hide the other tests.
_RUN_EVERYTHING = ("--continue-on-collection-errors", "--maxfail=0")
_SHOWN_TARGETS = 8


class PytestCheck(Check, frozen=True):
    groups_share_state: ClassVar[bool] = True

    select: str | tuple[str, ...] = "affected"
    args: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.select or (isinstance(self.select, str) and self.select not in ("affected", "all")):
            raise ValueError(f"select is {self.select!r}, but must be 'affected', 'all' or a list of paths")

    def open(self, workspace: Workspace, journal: Journal, resources: Resources) -> AbstractContextManager[Probe]:
        return nullcontext(_Probe(self, workspace, journal))

    def series_tests(self, project: Project) -> SeriesTests:
        change, base, head = project.change, project.layouts["base"], project.layouts["head"]
        former = [*change.removed, *filter(None, change.written.values())]
        # Head's tests may need head's settings, but the rest of a pyproject.toml is no reason to lay it over base.
        settings = [head.pytest_file] if head.pytest_file and head.pytest_settings != base.pytest_settings else []
        governed = [dirname(path) for path in change.paths if basename(path) == "conftest.py"]
        governed += [""] * (head.pytest_settings != base.pytest_settings)
        exposed = (path for path in change.base.files if any(is_within(path, folder) for folder in governed))
        return SeriesTests(
            written=frozenset(filter(head.is_test, change.written)),
            replaced=frozenset(filter(base.is_test, former)),
            files=frozenset([*filter(head.supports_tests, change.written), *settings]),
            exposed=frozenset(filter(base.is_test, exposed)),
        )


class _Probe:
    def __init__(self, check: PytestCheck, workspace: Workspace, journal: Journal) -> None:
        self._check = check
        self._workspace = workspace
        self._journal = journal

    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        affected = self._check.select == "affected"
        if only is not None or self._workspace.side == "base":
            return self._observe_listed(
                self._selection.tests if only is None and affected else only, demand_tests=False
            )
        if affected:
            observations = self._observe_affected(self._selection)
        else:
            observations = self._observe_listed(None, demand_tests=True)
            observations = [*self._unmatched(observations), *observations]
        self._warn_of_untested()
        return observations

    @property
    def _selection(self) -> Selection:
        project = self._workspace.project
        inherited = {**project.variables, **self._journal.env}.get("PYTEST_ADDOPTS", "")
        return affected_tests(project.change, project.layouts["head"], [*inherited.split(), *self._check.args])

    def _warn_of_untested(self) -> None:
        workspace, layout = self._workspace, self._workspace.layout
        changed = (path for path in workspace.project.change.written if path.endswith(".py"))
        unseen = {
            path for path in changed if path not in workspace.isolation.loaded and not layout.supports_tests(path)
        }
        # In a project without tests, the verdict line says that none was run.
        if unseen and any(map(layout.is_test, layout.tree.files)):
            untested = sorted(unseen.intersection(self._selection.unreached))
            if untested:
                self._journal.warnings["(untested)"] = f"No test imports {_some(untested)}."

    def _observe_listed(self, only: Collection[str] | None, *, demand_tests: bool) -> list[Observation]:
        # pytest gives up on a path or an id that it cannot find, so it gets files that exist, and filters.
        targets = self._present(self._listed)
        filters = [self._listed] if self._listed else []
        if only is not None:
            only = [each for each in self._present(only) if not self._listed or _overlaps(each, targets)]
            filters.append(only)
        if only == [] or (self._listed and not targets):
            return []
        files = [_file(each) for each in targets if only is None or _overlaps(each, only)]
        return self._run(list(dict.fromkeys(files)), filters, demand_tests=demand_tests)

    def _unmatched(self, observations: list[Observation]) -> Iterator[Observation]:
        """The entries of `select` that name nothing, unless a failure to collect explains it."""
        broken = {each.id for each in observations if each.container and each.outcome is not Outcome.PASSED}
        for entry in self._listed:
            inside = (f"{entry}::", f"{entry}[", f"{entry}/")
            found = entry == "." or any(each.id == entry or each.id.startswith(inside) for each in observations)
            if not self._present([entry]) or not (found or broken & {_file(entry), SESSION}):
                yield Observation(entry, Outcome.NOT_RUN, "`select` names it, but head has no such test.", group=entry)

    def _observe_affected(self, selection: Selection) -> list[Observation]:
        tests = selection.tests
        self._journal.remarks.append(f"The change reaches {count(len(tests), 'test file')}.")
        if not tests:
            return [Observation(SESSION, Outcome.SKIPPED, "The change reaches no test.")]
        # As a filter and not as arguments, so that testpaths, norecursedirs and collect_ignore still hold.
        observations = self._run([], [tests], demand_tests=True)
        if observations[-1].outcome is Outcome.PASSED:
            collected = {each.group for each in observations}
            for path in sorted(set(tests).intersection(self._workspace.project.change.written) - collected):
                self._journal.warnings[path] = "The series changes it, but pytest's settings leave it out."
        return observations

    @property
    def _listed(self) -> list[str]:
        if isinstance(self._check.select, str):
            return []
        return [normpath(_file(each)) + each[len(_file(each)) :] for each in self._check.select]

    def _present(self, ids: Collection[str]) -> list[str]:
        return [each for each in ids if (self._workspace.root / _file(each)).exists()]

    def _is_partial(self, filters: list[list[str]]) -> bool:
        """Whether it runs less than a coverage threshold was set for: the suite, or the check's own list."""
        if any(each.startswith("--cov-fail-under") for each in self._check.args):
            filters = [each for each in filters if each != self._listed]
        layout = self._workspace.layout
        tests = (path for path in layout.tree.files if filters and layout.is_test(path))
        suite = [path for path in tests if any(is_within(path, each) for each in layout.test_paths or [""])]
        return any(kept.isdisjoint([path, *folders_of(path)]) for kept in map(set, filters) for path in suite)

    def _run(self, targets: list[str], filters: list[list[str]], *, demand_tests: bool) -> list[Observation]:
        workspace, journal = self._workspace, self._journal
        folder = journal.new_folder(workspace)
        events = Events(folder / "events.jsonl", workspace.project)
        request = folder / "request.json"
        kept = [each for each in filters if "." not in each]
        facts = {"root": str(workspace.root), "events": str(events.path), "filters": kept}
        request.write_text(json.dumps({**facts, "partial": self._is_partial(kept)}))
        python = str(workspace.project.interpreter.executable)
        ours = ["-p", "backport_pytest_plugin", *_RUN_EVERYTHING, f"--junitxml={folder / 'junit.xml'}"]
        paths = [f"./{each}" if each.startswith(("-", "@")) else each for each in targets]

        def show_progress() -> None:
            events.read()
            journal.progress.advanced(events.done, events.total)

        finished = journal.run(
            workspace,
            [python, "-m", "pytest", *self._check.args, *ours, *paths],
            folder,
            shown=f"{shlex.join(['pytest', *self._check.args])} {_some(filters[-1] if filters else targets, ' ')}",
            env={"BACKPORT_PYTEST": str(request)},
            on_tick=show_progress,
        )
        return events.observations(finished, demand_tests=demand_tests)


def _file(test_id: str) -> str:
    return test_id.partition("::")[0]


def _overlaps(test_id: str, others: Collection[str]) -> bool:
    file = _file(test_id)
    return any(is_within(file, _file(other)) or is_within(_file(other), file) for other in others)


def _some(items: list[str], separator: str = ", ") -> str:
    more = len(items) - _SHOWN_TARGETS
    return separator.join(map(shlex.quote, items[:_SHOWN_TARGETS])) + (f" (and {more} more)" if more > 0 else "")
