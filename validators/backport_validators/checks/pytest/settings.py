"""Works out from a `pytest` check's settings which tests it runs."""

import ast
from collections.abc import Collection
from posixpath import basename, dirname, normpath
from typing import NamedTuple

from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import SelectedTest
from backport_validators.api.client import ClientCheck, require_address
from backport_validators.api.suite import OldTests, SeriesTests, SuiteCheck
from backport_validators.python.parsing import parse_module
from backport_validators.python.project_layout import PYTEST_FILES, is_conftest
from backport_validators.selection.progress import Announce, announcing
from backport_validators.selection.selector import Selection, affected_tests
from backport_validators.system.git_trees import Change, is_within
from backport_validators.workspace.workspace import Project

_PROSE = (".md", ".rst")
_SELECTING = ("affected", "traced")


class Share(NamedTuple):
    """The test files that one shard runs: either just `files`, or all but those."""

    files: frozenset[str] = frozenset()
    all_but: bool = True

    def has(self, path: str) -> bool:
        return path not in self.files if self.all_but else path in self.files


class PytestSettings(ClientCheck, SuiteCheck, frozen=True):
    """The settings of a `pytest` check, and the tests that they choose."""

    #: These tests run: `"affected"` for those that the change can reach, `"traced"` to spare those of them that ran no
    #: changed code when they were traced, `"all"`, or a list of folders, files and test ids.
    select: str | tuple[str, ...] = "affected"
    args: tuple[str, ...] = ()  #: These arguments are added to pytest's.
    quarantine: tuple[str, ...] = ()  #: These tests, classes, files or folders run and are shown, but do not block.
    cold: bool = False  #: With `true`, pytest starts anew each time, and is never forked.

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.select or (isinstance(self.select, str) and self.select not in (*_SELECTING, "all")):
            raise ValueError(f"select is {self.select!r}, but must be 'affected', 'traced', 'all' or a list of paths")
        require_address(self, *self.args)

    @property
    def new_keys(self) -> tuple[str, ...]:
        return (*super().new_keys, "cold")

    def series_tests(self, project: Project) -> SeriesTests:
        change, base, head = project.change, project.layouts["base"], project.layouts["head"]
        former = [*change.removed, *filter(None, change.written.values())]
        # Head's tests may need head's settings, but the rest of a pyproject.toml is no reason to lay it over base.
        settings = [head.pytest_file] if head.pytest_file and head.pytest_settings != base.pytest_settings else []
        governed = [dirname(path) for path in change.paths if is_conftest(path)]
        governed += [dirname(path) for path in change.paths if dirname(path) and basename(path) in PYTEST_FILES]
        if head.pytest_settings != base.pytest_settings:
            governed.append("")
        exposed = {path for path in change.base.files if any(is_within(path, folder) for folder in governed)}
        if exposed and self.selects:  # A file that the selection leaves out is not gone.
            found = self.affected(change, project)
            exposed &= set(found.tests).difference(found.only_imported)
        renamed = {old: new for new, old in change.written.items()}
        share = self.share(project)
        return SeriesTests(
            written=frozenset(filter(head.is_test, change.written)),
            replaced=frozenset(path for path in former if base.is_test(path) and share.has(renamed.get(path, path))),
            files=frozenset([*filter(head.supports_tests, change.written), *settings]),
            exposed=frozenset(path for path in exposed if base.is_test(path) and share.has(path)),
        )

    def old_tests(self, project: Project) -> OldTests:
        change, base, share = project.change, project.layouts["base"], self.share(project)
        former = [path for path in (*change.removed, *change.written.values()) if path and base.supports_tests(path)]
        # A new file matters to an old test only if pytest loads it unasked.
        files = frozenset([*former, *filter(is_conftest, change.written)])
        tests = {old: new for new, old in change.written.items() if old and base.is_test(old) and share.has(new)}
        before, after = change.base.read(tests), change.head.read(tests.values())
        edited = (old for old, new in tests.items() if _alters_tests(before.get(old, b""), after.get(new, b"")))
        return OldTests(files, frozenset(edited), not all(map(base.is_test, files)))

    def selection(self, project: Project, announce: Announce | None = None) -> tuple[SelectedTest, ...]:
        if not self.selects:
            return ()
        with announcing(announce):
            found = self.chosen(project)
        return tuple(SelectedTest(path, found.reasons[path]) for path in found.tests)

    def is_affected_by(self, new_commits: Change, project: Project) -> bool:
        head = project.layouts["head"]
        if self.select == "all" or self.server:
            return bool(new_commits.paths)
        # A list is also the way to run tests whose reach cannot be followed.
        if not self.selects and new_commits.paths:
            unusual = any(file in head.tree.files and not head.is_test(file) for file in map(file_of, self.listed))
            followed = (path.endswith((".py", *_PROSE)) for path in new_commits.written)
            removable = (path.endswith(_PROSE) or head.is_test(path) for path in new_commits.removed)
            if unusual or not all([*followed, *removable]):
                return True
        if not all(path.endswith(".py") or head.is_prose(path) for path in new_commits.paths):
            return True  # A test may read such a file unseen.
        found = self.affected(new_commits, project, with_lookups=True)
        tests = [*found.tests, *filter(head.is_test, new_commits.removed)]
        return bool(found.unreached) or any(not self.listed or overlaps(path, self.listed) for path in tests)

    def spared_tests(self, project: Project) -> Collection[str]:
        return frozenset(self.chosen(project).spared if project.traces else ())

    def is_quarantined(self, test_id: str) -> bool:
        return any(names_test(normalise(entry), test_id) for entry in self.quarantine)

    def share(self, project: Project) -> Share:
        """Returns this shard's test files. Only the commits decide, so machines that collect differently miss none."""
        if project.shard.total == 1:
            return Share()
        head = project.layouts["head"]
        files = self.affected(project.change, project).tests if self.selects else filter(head.is_test, head.tree.files)
        listed = sorted(path for path in files if not self.listed or overlaps(path, self.listed))
        own = frozenset(path for place, path in enumerate(listed) if project.shard.owns(place))
        # The first shard also takes whatever else pytest finds.
        return Share(frozenset(listed) - own, all_but=True) if project.shard.number == 1 else Share(own, all_but=False)

    def arguments(self, project: Project) -> list[str]:
        """Returns what pytest gets beside the arguments in its own settings."""
        return [*{**project.variables, **self.env}.get("PYTEST_ADDOPTS", "").split(), *self.args]

    def affected(self, change: Change, project: Project, *, with_lookups: bool = False) -> Selection:
        head = project.layouts["head"]
        if project.traces and project.traces.of_all:
            files = list(filter(head.is_test, head.tree.files))
            return Selection(files, dict.fromkeys(files, "is wanted for the trace to export"), [], {})
        # Without diff coverage nothing would ask for them later, and a trace knows which of them matter.
        with_lookups = with_lookups or project.required_coverage is None or self.is_traced
        return affected_tests(change, head, [*self.arguments(project), *self.listed], with_lookups=with_lookups)

    def chosen(self, project: Project) -> Selection:
        """Returns the affected tests, less those that `select = "traced"` spares."""
        found = self.affected(project.change, project)
        if not project.traces:
            return found
        own = self.series_tests(project)
        needed = own.written | own.exposed
        return project.traces.narrowed(found, project.layouts["head"], self.arguments(project), needed)

    @property
    def is_traced(self) -> bool:
        return self.select == "traced" and self.selects

    @property
    def selects(self) -> bool:
        """Whether the change decides which tests run. No import shows what a test reaches through a server."""
        return self.select in _SELECTING and not self.server

    @property
    def listed(self) -> list[str]:
        return [] if isinstance(self.select, str) else list(map(normalise, self.select))


def _alters_tests(before: bytes, after: bytes) -> bool:
    """Whether a test file's new version does more than add imports and tests with new names."""
    old, new = parse_module(before), parse_module(after)
    return not (old and new and _only_adds_tests(old.body, new.body))


def _only_adds_tests(old: list[ast.stmt], new: list[ast.stmt]) -> bool:
    left = {ast.dump(node): node for node in old}
    named = {getattr(node, "name", None): node for node in old}
    for node in new:
        name = getattr(node, "name", "")
        if left.pop(ast.dump(node), None) or isinstance(node, ast.Import | ast.ImportFrom):
            continue
        if isinstance(node, ast.ClassDef) and isinstance(former := named.get(name), ast.ClassDef):
            headers = [[*map(ast.dump, (*version.bases, *version.decorator_list))] for version in (former, node)]
            if headers[0] != headers[1] or not _only_adds_tests(former.body, node.body):
                return False
            if not left.pop(ast.dump(former), None):
                return False
        elif name in named or not name.lower().startswith("test"):
            return False
    return not left


def normalise(entry: str) -> str:
    return normpath(file_of(entry)) + entry[len(file_of(entry)) :]


def overlaps(test_id: str, others: Collection[str]) -> bool:
    """Whether a test's file or folder holds that of one of the `others`, or lies within it."""
    file = file_of(test_id)
    return any(is_within(file, file_of(other)) or is_within(file_of(other), file) for other in others)
