"""The `pytest` kind."""

from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_validators.api.client import observe_as_client
from backport_validators.api.context import CheckContext
from backport_validators.checks.pytest.probe import PytestProbe
from backport_validators.checks.pytest.settings import PytestSettings, normalise
from backport_validators.system.git_trees import is_within


class PytestCheck(PytestSettings, frozen=True):
    """Runs the project's tests with its own pytest and plugins, and gives a finding for each test."""

    def observe(self, context: CheckContext, only: Collection[str] | None = None) -> list[Observation]:
        return observe_as_client(self, context, lambda: PytestProbe(self, context).observe(only))

    def replay(self, context: CheckContext, steps: Sequence[str]) -> list[Observation]:
        probe = PytestProbe(self, context)
        return observe_as_client(self, context, lambda: probe.observe_listed(steps, order="exact", judges_exit=False))

    def collect(self, context: CheckContext, files: Collection[str]) -> list[Observation]:
        listing = partial(PytestProbe(self, context).observe_listed, files, judges_exit=False, collect_only=True)
        seen = observe_as_client(self, context, listing)
        return [test if test.container else replace(test, outcome=Outcome.SKIPPED) for test in seen]

    def warn_of_settings(self, context: CheckContext, findings: Sequence[Finding]) -> None:
        """Warns of each entry of `quarantine` that names no test, or only tests that pass."""
        tests = [finding.id for finding in findings if "::" in finding.id]
        files_run, files_on_head = set(map(file_of, tests)), context.project.change.head.files
        for entry in map(normalise, self.quarantine):
            verdicts = {finding.verdict for finding in findings if names_test(entry, finding.id)}
            file, about = file_of(entry), f"(quarantine) {entry}"
            # A file that the selection left out says nothing about its entries.
            if not verdicts and (file in files_run or not any(is_within(path, file) for path in files_on_head)):
                meant = next((id for id in tests if _lacks_only_file(entry, id)), "")
                advice = f"Give its file too, as in {meant}." if meant else "Correct it, or take it out."
                context.warn(about, f"This entry matches no test. {advice}")
            elif (ran := verdicts - {Verdict.SKIPPED}) and ran <= {Verdict.PASSED, Verdict.FIXED}:
                context.warn(about, "It passes now. Unless it is flaky, take it out of quarantine.")


def _lacks_only_file(entry: str, test_id: str) -> bool:
    name = test_id.partition("::")[2]
    return name == entry or name.startswith(f"{entry}[")
