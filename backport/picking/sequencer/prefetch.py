"""Look-ups that depend on commits alone. Each starts when it is first asked for, so that git can work meanwhile."""

from importlib import import_module

from msgspec.structs import replace

from backport.analysis.already_applied import detector
from backport.git.background import Later
from backport.git.repository import Repository
from backport.record.state import Batch
from backport_evidence.model.backport import Step
from backport_evidence.model.warnings import PickWarning

Sequels = dict[str, tuple[PickWarning, ...]]  # by source commit


def load_modules() -> None:
    """Every pick needs these, but not before its REFs have been looked up."""
    Later(
        lambda: [
            import_module(name)
            for name in ("backport.analysis.followups.warnings", "backport.analysis.missing_names.finder")
        ]
    )


def look_for(repository: Repository, step: Step, head: str) -> Later[detector.Detection | None]:
    """Whether `head` has the step's change."""
    return repository.once(
        ("presence", step.source, head), lambda: detector.detect(repository, [step], head) if _is_open(step) else None
    )


def sequels_of(repository: Repository, batch: Batch) -> Later[Sequels]:
    """For a batch that has not begun."""
    steps, head, tip = tuple(filter(_is_open, batch.queue)), batch.head, batch.source_tip

    def search() -> Sequels:
        from backport.analysis.followups.warnings import followup_warnings

        return followup_warnings(repository, steps, tip, head) if tip else {}

    return repository.once(("sequels", steps, head, tip), search)


def with_sequels(step: Step, sequels: Sequels) -> Step:
    return replace(step, warnings=tuple(dict.fromkeys((*sequels.get(step.source, ()), *step.warnings))))


def _is_open(step: Step) -> bool:
    return step.outcome == "pending" and not step.release_only
