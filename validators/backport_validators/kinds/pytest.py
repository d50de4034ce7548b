"""The `pytest` kind: a result for each test, from the project's own interpreter and plugins."""

import json
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from posixpath import basename, dirname, normpath
from typing import ClassVar, Literal

from backport_evidence.reports.words import count
from backport_evidence.runs import Chosen, Finding, Observation, Outcome, names_test
from backport_validators.check import INTERRUPTED, Check, Probe, SeriesTests
from backport_validators.journal import Journal
from backport_validators.kinds.pytest_events import SESSION, Events
from backport_validators.kinds.pytest_quarantine import apply_quarantine
from backport_validators.kinds.pytest_shares import Share, deal
from backport_validators.layout import folders_of
from backport_validators.resources import Resources
from backport_validators.selection import Selection, affected_tests
from backport_validators.trees import Change, is_within
from backport_validators.workspace import Project, Workspace

# One broken file, or -x in the project's settings, must not hide the other tests.
_RUN_EVERYTHING = ("--continue-on-collection-errors", "--maxfail=0")
_SHOWN_TARGETS = 8
_WHOLE_RUN = "whole"  # marks the folder of the process that an interrupted check can go on from
_PROSE = (".md", ".rst")
_Order = Literal["usual", "ranked", "exact"]


class PytestCheck(Check, frozen=True):
    reruns: ClassVar[bool] = True
    divisible: ClassVar[bool] = True

    select: str | tuple[str, ...] = "affected"
    args: tuple[str, ...] = ()
    quarantine: tuple[str, ...] = ()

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
        renamed = {old: new for new, old in change.written.items()}
        share = self.share(project)
        return SeriesTests(
            written=frozenset(filter(head.is_test, change.written)),
            replaced=frozenset(path for path in former if base.is_test(path) and share.has(renamed.get(path, path))),
            files=frozenset([*filter(head.supports_tests, change.written), *settings]),
            exposed=frozenset(path for path in exposed if base.is_test(path) and share.has(path)),
        )

    def selection(self, project: Project) -> tuple[Chosen, ...]:
        if self.select != "affected":
            return ()
        found = self.affected(project.change, project)
        return tuple(Chosen(path, found.reasons[path]) for path in found.tests)

    def is_reached(self, follow_up: Change, project: Project) -> bool:
        found = self.affected(follow_up, project)
        # A list or "all" is also the way to run tests whose reach cannot be followed.
        unclear = self.select != "affected" and not all(path.endswith((".py", *_PROSE)) for path in follow_up.paths)
        tests = [*found.tests, *filter(project.layouts["head"].is_test, follow_up.removed)]
        reached = any(not self.listed or _overlaps(path, self.listed) for path in tests)
        return reached or unclear or bool(found.unreached)

    def excuses(self, test_id: str) -> bool:
        return any(names_test(_normal(entry), test_id) for entry in self.quarantine)

    def reviewed(self, journal: Journal, findings: list[Finding], project: Project) -> list[Finding]:
        return apply_quarantine(list(map(_normal, self.quarantine)), findings, project.change.head, journal)

    def share(self, project: Project) -> Share:
        if project.shard.total == 1:
            return Share()
        head = project.layouts["head"]
        files = (
            self.affected(project.change, project).tests
            if self.select == "affected"
            else filter(head.is_test, head.tree.files)
        )
        return deal(sorted(path for path in files if not self.listed or _overlaps(path, self.listed)), project.shard)

    def arguments(self, project: Project) -> list[str]:
        """What pytest gets beside the arguments in its settings."""
        return [*{**project.variables, **self.env}.get("PYTEST_ADDOPTS", "").split(), *self.args]

    def affected(self, change: Change, project: Project) -> Selection:
        return affected_tests(change, project.layouts["head"], self.arguments(project))

    @property
    def listed(self) -> list[str]:
        return [] if isinstance(self.select, str) else list(map(_normal, self.select))


class _Probe:
    def __init__(self, check: PytestCheck, workspace: Workspace, journal: Journal) -> None:
        self._check = check
        self._workspace = workspace
        self._journal = journal
        self._listed = check.listed
        self._elsewhere: list[str] = []  # the tests that other shards run

    def observe(self, only: Collection[str] | None = None) -> list[Observation]:
        affected = self._check.select == "affected"
        if only is not None or self._workspace.side == "base":
            return self._observe_listed(self._selection.tests if only is None and affected else only)
        if affected:
            observations = self._observe_affected(self._selection)
        else:
            observations = self._observe_listed(None, whole=True)
            observations = [*self._unmatched(observations), *observations]
        self._warn_of_untested()
        return observations

    def replay(self, steps: Sequence[str]) -> list[Observation]:
        return self._observe_listed(steps, order="exact")

    @property
    def _selection(self) -> Selection:
        project = self._workspace.project
        return self._check.affected(project.change, project)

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

    def _observe_listed(
        self, only: Collection[str] | None, *, whole: bool = False, order: _Order = "usual"
    ) -> list[Observation]:
        # pytest gives up on a path or an id that it cannot find, so it gets files that exist, and filters.
        targets = self._present(self._listed)
        filters = [self._listed] if self._listed else []
        if only is not None:
            only = [each for each in self._present(only) if not self._listed or _overlaps(each, targets)]
            filters.append(only)
        if only == [] or (self._listed and not targets):
            return []
        files = [_file(each) for each in targets if only is None or _overlaps(each, only)]
        return self._run(list(dict.fromkeys(files)), filters, whole=whole, order=order)

    def _unmatched(self, observations: list[Observation]) -> Iterator[Observation]:
        """The entries of `select` that name nothing, unless a failure to collect explains it."""
        broken = {each.id for each in observations if each.container and each.outcome is not Outcome.PASSED}
        ids = [*(each.id for each in observations), *self._elsewhere]
        for entry in self._listed:
            found = entry == "." or any(names_test(entry, each) for each in ids)
            if not self._present([entry]) or not (found or broken & {_file(entry), SESSION}):
                yield Observation(entry, Outcome.NOT_RUN, "`select` names it, but head has no such test.", group=entry)

    def _observe_affected(self, selection: Selection) -> list[Observation]:
        tests = selection.tests
        self._journal.remarks.append(f"The change reaches {count(len(tests), 'test file')}.")
        if not tests:
            return [Observation(SESSION, Outcome.SKIPPED, "The change reaches no test.")]
        # As a filter and not as arguments, so that testpaths, norecursedirs and collect_ignore still hold.
        observations = self._run([], [tests], whole=True, order="ranked")
        if observations[-1].outcome is Outcome.PASSED:
            collected = {each.group for each in observations}
            for path in sorted(set(tests).intersection(self._workspace.project.change.written) - collected):
                self._journal.warnings[path] = "The series changes it, but pytest's settings leave it out."
        return observations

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

    def _done_before(self) -> list[Observation]:
        """What an interrupted run of this check got through. A coverage threshold needs all tests in one process."""
        project, journal = self._workspace.project, self._journal
        if any(
            each.startswith("--cov")
            for each in (*self._check.arguments(project), *self._workspace.layout.pytest_arguments)
        ):
            return []
        marks = sorted((journal.run_folder / "checks" / journal.check / INTERRUPTED).rglob(_WHOLE_RUN))
        done = [each for mark in marks for each in Events(mark.with_name("events.jsonl"), project).sound_files()]
        if done:
            journal.remarks.append(
                f"It went on from an interrupted run, which had got through {count(len(done), 'test')}."
            )
        return done

    def _run(self, targets: list[str], filters: list[list[str]], *, whole: bool, order: _Order) -> list[Observation]:
        workspace, journal = self._workspace, self._journal
        folder = journal.new_folder(workspace)
        done = self._done_before() if whole else []
        share = self._check.share(workspace.project) if whole else Share()
        if whole:
            (folder / _WHOLE_RUN).touch()
        events = Events(folder / "events.jsonl", workspace.project)
        request = folder / "request.json"
        kept = [each for each in filters if "." not in each]
        facts = {
            "root": str(workspace.root),
            "events": str(events.path),
            "filters": kept,
            "order": order,
            "partial": share != Share() or self._is_partial(kept),
            "done": list({each.group for each in done}),
            "share": [sorted(share.files), share.all_but],
        }
        request.write_text(json.dumps(facts))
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
        ran_before = any(each.outcome is Outcome.PASSED for each in done)
        self._elsewhere = events.elsewhere if whole else self._elsewhere
        return [*done, *events.observations(finished, demand_tests=whole and not ran_before)]


def _file(test_id: str) -> str:
    return test_id.partition("::")[0]


def _normal(entry: str) -> str:
    return normpath(_file(entry)) + entry[len(_file(entry)) :]


def _overlaps(test_id: str, others: Collection[str]) -> bool:
    file = _file(test_id)
    return any(is_within(file, _file(other)) or is_within(_file(other), file) for other in others)


def _some(items: list[str], separator: str = ", ") -> str:
    more = len(items) - _SHOWN_TARGETS
    return separator.join(map(shlex.quote, items[:_SHOWN_TARGETS])) + (f" (and {more} more)" if more > 0 else "")
