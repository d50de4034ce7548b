"""Runs base's version of the tests that the series changes on head's code, so that it cannot grade itself."""

from collections import defaultdict
from collections.abc import Collection

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.verdicts.suite import judge_old_tests
from backport_validators.api.suite import SuiteCheck
from backport_validators.engine.side_runner import Observations, SideRunner, outcome_of


def old_test_warnings(
    runner: SideRunner, suite: SuiteCheck, head: Observations, base: Observations, gone: Collection[str]
) -> list[Finding]:
    """Returns one for each file. A test that fails or is skipped on head, or is `gone`, has a finding already."""
    project = runner.sides.project
    old, files = suite.old_tests(project), project.change.base.files
    ran = {test.group for test in head.values() if test.group and test.outcome is Outcome.PASSED and not test.container}
    renamed = {former: path for path, former in project.change.written.items()}
    groups = {*old.groups, *(path for path in old.edited if renamed[path] in ran)}
    groups.update(path for path in ran if old.support_changed and path in files)
    seen = runner.observe_old_tests(sorted(groups), old.files).values()
    failures = [test for test in seen if test.outcome is Outcome.FAILED and test.group and test.id not in gone]
    failures = [test for test in failures if outcome_of(test.id, head) in (Outcome.PASSED, None)]
    failures = [test for test in failures if not suite.is_quarantined(test.id)]
    base = base | runner.observe("base", _groups([test for test in failures if test.id not in base]))
    failures = [test for test in failures if outcome_of(test.id, base) is Outcome.PASSED]
    again = runner.observe_old_tests(_groups(failures), old.files)  # Once may be a flake.
    by_file: dict[str, list[Observation]] = defaultdict(list)
    for test in failures:
        if test.group and outcome_of(test.id, again) is Outcome.FAILED:
            by_file[test.group].append(test)
    return [judge_old_tests(runner.name, file, tests) for file, tests in by_file.items()]


def _groups(tests: list[Observation]) -> list[str]:
    return sorted({test.group for test in tests if test.group})
