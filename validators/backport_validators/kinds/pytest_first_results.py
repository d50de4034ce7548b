"""Tells the verdict of a long check's likeliest failures early. It is not stored, and decides nothing."""

from msgspec.structs import replace

from backport_evidence.redaction import Redactor
from backport_evidence.reports import words
from backport_validators.check import INTERRUPTED
from backport_validators.compare import Comparison
from backport_validators.trials import Trials

_LISTED = 5


def take_first_look(trials: Trials, redactor: Redactor) -> None:
    check, journal, project = trials.check, trials.journal, trials.sides.project
    files = check.first_look(project)
    if not files or (journal.run_folder / "checks" / journal.check / INTERRUPTED).exists():
        return
    look = Comparison(trials, files)
    look.observe_head()
    look.observe_base()
    findings = [replace(each, quarantined=check.excuses(each.id)) for each in look.findings()]
    part = f"{len(files)} of {len(check.selection(project))} test files"
    said = words.counts(findings) or "no test ran"
    journal.progress.announce(f"{journal.check}: first verdict, on {part}: {said}. The rest follow.")
    for each in [each for each in findings if each.blocks][:_LISTED]:
        journal.progress.announce(words.clip(redactor.text(f"  {each.verdict} {each.id}: {each.detail}"), 300))
