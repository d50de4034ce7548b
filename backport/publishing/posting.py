"""The one sequence by which `publish` and `comment` bring a PR up to date with the evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from backport.forge.model import Comment, Pull
from backport.git.repository import Repository
from backport.publishing.evidence_comment import Action, Posted, notes_in, own_comments, post_evidence
from backport.publishing.external_results import attach
from backport.publishing.pr_sync import PrSync
from backport.validating.evidence import keep_notes, redactor_for
from backport_evidence.model.evidence import Evidence, Note, merge_notes
from backport_evidence.storage.store import Store
from backport_evidence.verdicts.diff_coverage import DIFF_COVERAGE, with_diff_coverage

_Pull = TypeVar("_Pull", Pull, Pull | None)  # `publish` may have no PR yet, and `comment` always has one.


class PrUpdate(NamedTuple):
    action: Action
    pull: Pull
    evidence: Evidence
    comments: Sequence[Comment] | None  # our evidence comments; None on a PR that we have just opened


class Published(NamedTuple):
    action: Action
    pull: Pull
    comment: Posted
    evidence: Evidence


def post(
    repository: Repository,
    sync: PrSync,
    pull: _Pull,
    update_pull: Callable[[_Pull], PrUpdate],
    branch: str | None = None,
) -> Published:
    """Posts the evidence. `update_pull` makes the command's own changes, and `branch` keeps the comment's notes.

    The order is what prevents a false green. Auto-merge goes off before `update_pull` can push new commits, and
    nothing that lets the PR merge is set until the comment that backs it has been posted.
    """
    run, notes = sync.context.evidence.run, sync.context.evidence.notes
    if pull and run and any(result.check.kind == DIFF_COVERAGE for result in run.results):
        # Someone may have given a waiver, or taken one back, in another clone.
        notes = merge_notes(notes, notes_in(own_comments(sync.forge, pull.number)))
        sync.context = sync.context._replace(evidence=_with_waivers(sync.context.evidence, notes))
    checks = sync.read_state(pull)
    if pull:
        pull = sync.withdraw_auto_merge(pull)
    action, updated, evidence, comments = update_pull(pull)
    if checks and checks.results:
        attach(repository, [checks])
    imported = redactor_for(repository).deep(Store(repository.data).imported(sync.context.head))
    evidence = sync.revise(_with_waivers(replace(evidence, imported=imported), notes))
    posted = post_evidence(sync.forge, updated.number, evidence, comments, keep=sync.validated_elsewhere)
    sync.listener.did(f"Evidence comment {posted.action}: {posted.url}")
    if posted.notes != evidence.notes:
        keep_notes(repository, *posted.notes, branch=branch)
    sync.finish(updated, posted.url, opened=action == "created")
    return Published(action, updated, posted, evidence)


def _with_waivers(evidence: Evidence, notes: Sequence[Note]) -> Evidence:
    return replace(evidence, run=evidence.run and with_diff_coverage(evidence.run, notes))
