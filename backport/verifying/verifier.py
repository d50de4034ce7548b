"""Decides whether a candidate is verified, cheapest question first."""

from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from backport.git.diff import patch_between
from backport.resolving import sanity_checks
from backport.resolving.base.proposal import File, NoRuleError, Proposal
from backport.verifying.checks import CandidateChecks
from backport.verifying.conflicted_pick import Candidate, ConflictedPick
from backport.verifying.own_tests import OwnTests
from backport_evidence.model.backport import Verification
from backport_evidence.model.coverage import LinesRun
from backport_evidence.model.ids import file_of, names_test
from backport_evidence.model.run import Finding, Run, Verdict
from backport_evidence.text import count, first_few
from backport_evidence.verdicts.diff_coverage import FileCoverage, PrCoverage, file_coverage
from backport_evidence.verdicts.suite import OLD_TESTS
from backport_validators.system.git_trees import Tree

NO_TESTS = "The pick has no test of its own that could prove a resolution."
_MOST_NAMED = 5


class Stage(IntEnum):
    """Where a candidate's trial ended. A better one gets further."""

    MALFORMED = auto()
    LOSES_TESTS = auto()
    FAILS_OWN_TESTS = auto()
    BREAKS_OTHERS = auto()
    UNPROVEN = auto()  # Nothing failed, but that is not enough.
    VERIFIED = auto()


class Trial(NamedTuple):
    candidate: Candidate
    stage: Stage
    fault: str = ""  # a sentence
    failures: Sequence[Finding] = ()
    verification: Verification | None = None


class Verifier:
    def __init__(self, pick: ConflictedPick, own_tests: OwnTests, checks: CandidateChecks) -> None:
        self._pick, self._own_tests, self._checks = pick, own_tests, checks

    def verify(self, candidate: Candidate, *, thorough: bool = False) -> Trial:
        """With `thorough`, a candidate that cannot be proven is still tried with the other tests."""
        pick = self._pick
        tree = Tree(pick.git, pick.with_release_side(candidate.suggestion.tree, candidate.suggestion.unresolved))
        if fault := self._malformation(tree):
            return Trial(candidate, Stage.MALFORMED, fault)
        if losses := list(self._own_tests.losses(tree)):
            return Trial(candidate, Stage.LOSES_TESTS, " ".join(losses[:3]))
        runs, proofs, doubt = [], list[str](), NO_TESTS
        if ids := self._own_tests.ids_in(tree):
            runs.append(self._checks.run_only(tree.commit, ids))
            own = [found for found in runs[0].findings if any(names_test(entry, found.id) for entry in ids)]
            # Once the tests have been edited, one that is skipped or not found may have been switched off.
            excused = () if candidate.changes_tests else (Verdict.SKIPPED, Verdict.NOT_RUN)
            unmet = [test for test in own if not (test.passed or test.quarantined or test.verdict in excused)]
            if failures := list(dict.fromkeys([*_failures(runs[0]), *unmet])):
                return Trial(candidate, Stage.FAILS_OWN_TESTS, _describe(failures), failures)
            proofs = [test.id for test in own if test.verdict is Verdict.FIXED and not test.flaky]
            doubt = self._unreached(tree, runs[0]) if proofs else _why_no_proof(runs[0], own)
        if doubt and not thorough:
            return Trial(candidate, Stage.UNPROVEN, doubt)
        runs.append(run := self._checks.run_all(tree.commit))
        # An edit to a test must not hide that the release's version of it now fails.
        hidden = [found for found in run.findings if candidate.changes_tests and found.id.startswith(OLD_TESTS)]
        if failures := [*_failures(run), *self._switched_off(run, ids), *hidden]:
            return Trial(candidate, Stage.BREAKS_OTHERS, _describe(failures), failures)
        resolved = self._resolved_code(tree, runs)
        if blocking := [finding for finding in run.findings if finding.blocks]:
            doubt = doubt or _describe(blocking)
        elif unrun := [*resolved.places("not run"), *resolved.places("not measured")]:
            doubt = doubt or f"No test was seen to run the resolved lines {first_few(unrun, 3, '; ')}."
        if doubt:
            return Trial(candidate, Stage.UNPROVEN, doubt)
        passed = [result for result in run.results if any(finding.passed for finding in result.findings)]
        tests = sum(finding.passed for result in passed if result.is_suite for finding in result.findings)
        checks, named = tuple(result.check.name for result in passed), tuple(proofs[:_MOST_NAMED])
        verification = Verification(tree.commit, named, len(proofs), resolved.count("ran"), tests, checks)
        return Trial(candidate, Stage.VERIFIED, verification=verification)

    def _malformation(self, tree: Tree) -> str:
        pick = self._pick
        if tree.commit == pick.git.tree_id(pick.head):
            return "Nothing of the change would be left."
        entries = {path: tree.files[path] for path in pick.written_by(tree.commit) if path in tree.files}
        for path, entry in entries.items():
            if (text := pick.context.text(entry)) is not None:
                try:
                    sanity_checks.check(pick.context, Proposal("", False, {path: File(entry.mode, text)}))
                except NoRuleError as error:
                    return f"{path}: {error}"
        return ""

    def _unreached(self, tree: Tree, run: Run) -> str:
        """Returns a sentence if the run did not reach the resolution in some file at all."""
        files = self._resolved_code(tree, [run]).files
        if opaque := [file.path for file in files if file.opaque]:
            return f"No test can show that the resolution in {first_few(opaque, 3)} runs, since only Python is watched."
        if unrun := [file.path for file in files if file.statements and not file.lines("ran")]:
            return f"The pick's own tests do not run the resolved lines in {first_few(unrun, 3)}."
        return ""

    def _resolved_code(self, tree: Tree, runs: Sequence[Run]) -> PrCoverage:
        """Returns the coverage of the changed code that git did not merge by itself."""
        lines = LinesRun()
        for result in (result for run in runs for result in run.results):
            lines |= result.lines_run
        hunks = {file.path: file.hunks for file in patch_between(tree.git, self._pick.unresolved_tree, tree.commit)}
        (step,), files = runs[-1].series, []
        for file in (file for file in step.files if file.path in hunks and file.path in tree.files):
            written = {hunk.new + 1 + offset for hunk in hunks[file.path] for offset in range(len(hunk.added) or 1)}
            whole = file_coverage(file, lines)
            own = [(it, state) for it, state in whole.statements if written & {*range(it.line, it.line + it.size)}]
            files.append(FileCoverage(file.path, own, whole.opaque))
        return PrCoverage(step.cause, step.digest, files)

    def _switched_off(self, run: Run, own: Collection[str]) -> Iterator[Finding]:
        """Yields the tests that no longer run, although the pick leaves them alone."""
        for finding in run.findings:
            name = finding.id.partition("::")[2].partition("[")[0]
            is_own = name in self._own_tests.touched or any(names_test(entry, finding.id) for entry in own)
            is_test = name and file_of(finding.id) in self._pick.context.release.files
            if finding.verdict is Verdict.SKIPPED and finding.warning and is_test and not is_own:
                yield finding


def _failures(run: Run) -> list[Finding]:
    return [found for found in run.findings if found.blocks and found.verdict in (Verdict.REGRESSED, Verdict.FAILED)]


def _describe(findings: Sequence[Finding]) -> str:
    first, more = findings[0], f" And {count(len(findings) - 1, 'more finding')}." if findings[1:] else ""
    verdict = "" if first.id.startswith(OLD_TESTS) else f" ({first.verdict})"
    detail = first.detail.partition("\n")[0].rstrip(".")
    return f"{first.id}{verdict}: {detail}.{more}"


def _why_no_proof(run: Run, own: Sequence[Finding]) -> str:
    if blocking := [finding for finding in run.findings if finding.blocks]:
        return _describe(blocking)
    if not own:
        return "No `pytest` check runs the pick's own tests."
    detail = own[0].detail.rstrip(".") or "It passes on base too"
    return f"None of the pick's own tests fails before it and passes after. {own[0].id}: {detail}."
