"""Has the validation engine compare a candidate with the branch as it was before the pick."""

from collections.abc import Sequence

from msgspec.structs import replace

from backport.git.merge_tree import scratch_commit
from backport.git.repository import Repository
from backport.validating.pr_steps import describe_series
from backport_evidence.model.run import ComparedCommits, Run
from backport_evidence.storage.store import Store
from backport_validators.api.check import Check
from backport_validators.api.suite import SuiteCheck
from backport_validators.checks.pytest.settings import PytestSettings, overlaps
from backport_validators.config.loader import load_config
from backport_validators.engine.runner import Runner, RunOptions
from backport_validators.system.git_trees import Change
from backport_validators.workspace.executor import Progress


class CandidateChecks:
    """Runs the configured checks that only read code, and the test suites that need no server."""

    def __init__(self, checkout: Repository, base: str, upstream: str | None, progress: Progress) -> None:
        self._checkout, self._base, self._upstream, self._progress = checkout, base, upstream, progress
        # It is read without the candidate, which must not choose the checks that judge it.
        self._loaded = load_config(None, checkout.git, Change(checkout.git, base, base, upstream))
        self._checks = {
            name: check
            for name, check in self._loaded.config.checks.items()
            if not check.runs_project_code or (isinstance(check, SuiteCheck) and not check.services)
        }
        # Among the others, such a run would pass for the evidence of the backport.
        self.store = Store(checkout.data / "cache" / "verification")

    def run_only(self, tree: str, tests: Sequence[str]) -> Run:
        """Runs `static` and just these tests, which is quick, and shows which lines they reach."""
        checks: dict[str, Check] = {name: check for name, check in self._checks.items() if check.kind == "static"}
        for name, check in self._checks.items():
            if isinstance(check, PytestSettings):
                own = tuple(test for test in tests if not check.listed or overlaps(test, check.listed))
                checks |= {name: replace(check, select=own)} if own else {}
        return self._run(tree, checks)

    def run_all(self, tree: str) -> Run:
        return self._run(tree, self._checks)

    def _run(self, tree: str, checks: dict[str, Check]) -> Run:
        git = self._checkout.git
        head = scratch_commit(git, tree, "Candidate", self._base)
        change = Change(git, self._base, head, self._upstream)
        # Lines are recorded even where `diff-coverage` is off.
        config = self._loaded.config._replace(checks=checks, platforms=(), required_coverage=0)
        series = describe_series(self._checkout, change, None, config)._replace(can_bisect=False)
        runner = Runner(git, change, series, self._loaded._replace(config=config), self.store, RunOptions())
        run = runner.run(ComparedCommits(self._base, head, self._base, head), (), self._progress)
        return replace(run, results=tuple(result for result in run.results if not result.pending_on))
