"""Sends a request while the service's torch modules are observed. `verdicts` compares two such samples."""

from msgspec.structs import replace

from backport_evidence.model.modules import ModuleSample
from backport_evidence.model.run import Observation, Outcome
from backport_evidence.text import count, first_few
from backport_validators.checks.serving.base import Session
from backport_validators.services.messages import Request, ServiceError

WHOLE_PIPELINE = "."  # As one component, it has the weights of its idle parts too.
_REPEATS = 5


def observe_modules(
    session: Session, request: Request, component: str = "", *, timed: str = "", **probe: str
) -> Observation:
    """Returns the request's failure, or a pass whose sample is a `ModuleSample` of every module or of `component`.

    `timed` is the path of a pipeline's encoder whose calls may be repeated in order to time them. If nothing could be
    observed, it raises `ServiceError` with the reason. `probe` is as in `Session.send`.
    """
    observer = session.context.service(session.service_name).observer
    reply, sample = observer.observe(
        lambda: session.send(request, None, **probe), component or timed, _REPEATS if timed else 0
    )
    if problems := reply.acceptance_problems():
        return reply.observation(problems)
    require_modules(session, sample)
    if component not in ("", WHOLE_PIPELINE):
        sample = _narrowed(sample, component)
    return reply.observation([], f"{count(len(sample.modules), 'module')} ran.", sample=sample)


def require_modules(session: Session, sample: ModuleSample) -> None:
    if not sample.modules:
        raise ServiceError(Outcome.UNAVAILABLE, " ".join([f"{session.service_name} was not observed.", *sample.gaps]))


def _narrowed(sample: ModuleSample, component: str) -> ModuleSample:
    if modules := tuple(module for module in sample.modules if f".{component}." in f".{module.name}."):
        return replace(sample, modules=modules)
    ran = first_few([module.name for module in sample.modules], 12)
    message = f"`{component}` was not seen to run for this request. These did: {ran}."
    raise ServiceError(Outcome.UNAVAILABLE, " ".join([message, *sample.gaps]))
