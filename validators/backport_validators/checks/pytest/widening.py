"""Works out which tests a selection leaves out, and whether there is reason to run them after all."""

from collections.abc import Iterator, Sequence
from posixpath import basename, dirname

from backport_evidence.model.run import Observation, Outcome
from backport_validators.python.project_layout import Layout, folders_of
from backport_validators.python.project_version import has_only_new_version
from backport_validators.selection.selector import Selection, affected_tests
from backport_validators.workspace.workspace import Project

_MOST_TRACED = 10  # Each file takes a selection of its own.
_FIRST_STEP, _GROWTH = 8, 4  # test files


def left_out_of(selection: Selection, layout: Layout, arguments: Sequence[str]) -> list[str]:
    """Returns the known test files that are not selected, and the folders that hold nothing else."""
    doctests = layout.doctest_files(" ".join([*layout.pytest_arguments, *arguments]))
    files = {path for path in layout.tree.files if layout.is_test(path) or path in doctests} - set(selection.tests)
    others = (path for path in layout.tree.files if path not in files)
    needed = {
        folder for path in others if basename(path) not in ("conftest.py", "__init__.py") for folder in folders_of(path)
    }
    needed.update(folder for path in selection.tests for folder in folders_of(path))
    return sorted(files | {folder for path in files for folder in folders_of(path) if folder not in needed})


def unreached_files(project: Project, selection: Selection, arguments: Sequence[str]) -> list[str]:
    """Returns the changed files, apart from prose, that lead to no test. A test may still use them unseen."""
    change, layout = project.change, project.layouts["head"]
    paths = [path for path in change.paths if not (layout.is_prose(path) or layout.is_test(path))]
    paths = [path for path in paths if not has_only_new_version(change, path)]
    others = [path for path in paths if not (path.endswith(".py") and path in change.written)]
    # Where lines are recorded, the run itself shows whether a module's change was reached.
    modules = [path for path in paths if path in selection.unreached] if project.required_coverage is None else []
    if len(others) > _MOST_TRACED:
        return [*modules, *others]
    return [*modules, *(path for path in others if not affected_tests(change.only(path), layout, arguments).tests)]


def have_users(project: Project, paths: Sequence[str], arguments: Sequence[str]) -> bool:
    """Whether the change to each of the files leads to the code of some test."""
    layout, changes = project.layouts["head"], map(project.change.only, paths)
    return len(paths) <= _MOST_TRACED and all(affected_tests(change, layout, arguments).users for change in changes)


def worth_adding(wider: Selection, layout: Layout, observations: Sequence[Observation]) -> list[str]:
    """Drops the tests that reach the change only through their conftest.py, if that has served a test already."""
    ran = (test.group for test in observations if test.outcome is Outcome.PASSED and not test.container)
    served = {folder for path in set(ran) if path for folder in folders_of(path)}
    untried = set(map(dirname, layout.tree.named("conftest.py"))) - served
    users = set(wider.users)
    return [test for test in wider.tests if test in users or not untried.isdisjoint(folders_of(test))]


def wider_selections(selection: Selection, ranked: Sequence[str]) -> Iterator[list[str]]:
    """Yields the selected files with more and more of the `ranked` ones."""
    more, step, size = [path for path in ranked if path not in selection.reasons], _FIRST_STEP, 0
    while size < len(more):
        size, step = size + step, step * _GROWTH
        yield [*selection.tests, *more[:size]]
