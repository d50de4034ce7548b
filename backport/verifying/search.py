"""Tries candidates, and then an agent's answers, until one is verified."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from backport.git.repository import Repository
from backport.record.state import Agent, Batch
from backport.verifying.agent import open_agent_worktree
from backport.verifying.agent_brief import brief
from backport.verifying.candidates import candidates
from backport.verifying.checks import CandidateChecks
from backport.verifying.conflicted_pick import ConflictedPick
from backport.verifying.own_tests import OwnTests
from backport.verifying.verifier import NO_TESTS, Stage, Trial, Verifier
from backport_evidence.errors import BackportError
from backport_evidence.model.backport import AGENT
from backport_evidence.storage.redaction import Redactor
from backport_evidence.text import shorten
from backport_validators.system.git import to_bytes
from backport_validators.workspace.executor import Progress

_MOST_CANDIDATES = 6


class Outcome(NamedTuple):
    best: Trial | None  # None if no candidate is fit to be suggested
    remarks: Sequence[str]  # why the pick is not verified, if it is not


class Search:
    def __init__(self, pick: ConflictedPick, batch: Batch, checkout: Repository, progress: Progress) -> None:
        self._pick, self._batch, self._checkout, self._progress = pick, batch, checkout, progress
        self._own_tests = OwnTests(pick)
        self._tests = self._own_tests.ids_in(pick.context.source)
        self._redactor = Redactor(os.environ.items(), [checkout.root, pick.repository.root])
        self._trials: list[Trial] = []
        self._remarks: list[str] = []

    def run(self, needed: Sequence[str]) -> Outcome:
        """`needed` are the commits that bring names which the pick uses and the release lacks."""
        try:
            checks = CandidateChecks(self._checkout, self._pick.head, self._batch.source_tip, self._progress)
            verifier = Verifier(self._pick, self._own_tests, checks)
            if self._batch.resolve == "verified":
                self._try_candidates(verifier, needed)
            if self._batch.agent and not any(map(_is_finished, self._trials)):
                self._ask(self._batch.agent, verifier, checks)
        except BackportError as error:  # The conflict is still there for a person to resolve.
            self._remarks.append(f"{error} {error.hint}".strip())
        best = max(self._trials, key=lambda trial: (trial.stage, trial.candidate.suggestion.complete), default=None)
        remarks = self._redactor.deep(tuple(self._explain(best)))
        return Outcome(best if best and best.stage > Stage.MALFORMED else None, remarks)

    def _try_candidates(self, verifier: Verifier, needed: Sequence[str]) -> None:
        if not self._tests:
            self._remarks += [] if self._batch.agent else [NO_TESTS]
            return
        for candidate in islice(candidates(self._pick, needed), _MOST_CANDIDATES):
            self._announce(f"trying {candidate.name}")
            self._trials.append(trial := verifier.verify(candidate))
            self._announce(trial.fault or "verified")
            if trial.verification:
                return
        if not self._trials:
            self._remarks.append("No candidate resolves every file.")

    def _ask(self, agent: Agent, verifier: Verifier, checks: CandidateChecks) -> None:
        pick, answers = self._pick, list[Trial]()
        folder = checks.store.run_folder(checks.store.new_run_id())
        with open_agent_worktree(pick) as worktree:
            trees = [worktree.tree()]
            for number in range(1, agent.tries + 1):
                text, log = folder / f"brief-{number}.md", folder / f"agent-{number}.log"
                text.write_bytes(to_bytes(brief(pick, self._tests, answers)))
                self._announce(
                    f"asking the agent, try {number} of {agent.tries}; its output goes to {os.path.relpath(log)}"
                )
                finished = worktree.run(agent, text, log)
                if finished.exit_code != 0:
                    last_line = shorten(self._redactor.text(finished.tail()).rpartition("\n")[2], 200).rstrip(".")
                    self._remarks.append(f"The agent {finished.ending}{': ' * bool(last_line)}{last_line}.")
                    return
                if (tree := worktree.tree()) in trees:
                    self._remarks.append(f"The agent {'gave no new answer' if answers else 'changed nothing'}.")
                    return
                trees.append(tree)
                answers.append(verifier.verify(pick.candidate("the agent's answer", AGENT, tree, {}), thorough=True))
                self._trials.insert(0, answers[-1])  # Of equals, the latest is suggested.
                self._announce(answers[-1].fault or "verified")
                if answers[-1].stage >= Stage.UNPROVEN:  # Nothing failed, so there is nothing to hand back.
                    return

    def _explain(self, best: Trial | None) -> Iterator[str]:
        if best:
            name, among = best.candidate.name, f", the best of {len(self._trials)}," if self._trials[1:] else ""
            if best.verification:
                left = ", ".join(best.candidate.suggestion.unresolved)
                yield from [f"The tests verify {name}, but no test can judge {left}."] if left else []
            else:
                yield f"{name[0].upper()}{name[1:]}{among} is not verified. {best.fault}"
        yield from self._remarks

    def _announce(self, text: str) -> None:
        self._progress.announce(f"{self._pick.step.label}: {text}")


def _is_finished(trial: Trial) -> bool:
    return trial.verification is not None and trial.candidate.suggestion.complete
