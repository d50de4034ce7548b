"""Lets a person vouch for a pick whose change no check ran. A waiver is a note that names the pick's patch."""

from backport.git.repository import Repository
from backport.record.reader import find_current
from backport.validating.evidence import add_note, latest_evidence
from backport_evidence.errors import RefusedError
from backport_evidence.model.evidence import Note
from backport_evidence.verdicts.diff_coverage import run_coverage


def waive(repository: Repository, ref: str, reason: str) -> tuple[str, Note]:
    """Returns the pick's label and the new note."""
    if not reason.strip():
        raise RefusedError("The reason is empty.", hint='Say why it is sound: --reason "Tried on an H100."')
    evidence = latest_evidence(repository, find_current(repository))
    if evidence.run is None or evidence.run.subject.head != repository.git.commit_id("HEAD"):
        raise RefusedError("This commit has not been validated.", hint="Run `backport validate` first.")
    required = evidence.run.required_coverage or 0
    unrun = [pr for pr in run_coverage(evidence.run) if not pr.is_enough(required)]
    number, commit = ref.rstrip("/").rpartition("/")[2].removeprefix("#"), repository.git.commit_id(ref)
    steps = [step for pick in evidence.backport.picks for step in pick.steps] if evidence.backport else []
    own = [step for step in steps if commit in (step.source, step.commit)] if commit else []
    numbers, commits = {number, *(str(step.pr) for step in own)}, {commit, *(step.commit for step in own)}
    for pr in unrun:
        if (pr.cause.pr and str(pr.cause.pr) in numbers) or pr.cause.commit in commits:
            text = f"I vouch for {pr.cause.label}, whose change the checks did not run: {reason.strip()}"
            return pr.cause.label, add_note(repository, text, waives=pr.digest)
    hint = f"These are: {', '.join(pr.cause.label for pr in unrun)}." if unrun else "Every change has run."
    raise RefusedError(f"'{ref}' is not among the picks that need a waiver.", hint=hint)
