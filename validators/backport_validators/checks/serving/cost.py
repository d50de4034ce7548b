"""The `cost` kind."""

from functools import partial
from itertools import pairwise

from backport_evidence.model.cost import CostSample
from backport_evidence.model.modules import ModuleSample
from backport_evidence.model.run import Finding, Observation
from backport_evidence.text import first_few
from backport_evidence.verdicts.measurements.cost import judge_cost
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.modules import require_modules
from backport_validators.config.convert import Percentage, fraction
from backport_validators.services.messages import Reply, Request


class CostCheck(ServiceCheck, frozen=True):
    """Counts the work of one request in each torch module, and checks that head does no more than base."""

    #: The request's arithmetic may grow by this much. The other counts may grow by this or by 10%, whichever is more.
    max_growth: Percentage = "1%"

    def __post_init__(self) -> None:
        super().__post_init__()
        fraction(self.max_growth, "max-growth")
        if self.proves is not None:
            raise ValueError("it only bounds growth, so use `perf` to prove that a fix saves time")

    def cases(self, session: Session) -> Cases:
        return {session.context.name: partial(observe_cost, session, self.base_request)}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_cost(context.name, base, head, fraction(self.max_growth))


def observe_cost(session: Session, request: Request) -> Observation:
    """Returns the request's failure, or a pass whose sample is a `CostSample`.

    The request is sent once before it is counted. That leaves both sides with the same things loaded and cached,
    whatever each was asked before.
    """
    send, log = partial(session.send, request), session.context.workspace.line_log
    reply, samples = send(), list[ModuleSample]()
    observer, start = session.context.service(session.service_name).observer, log.end
    while not (problems := reply.acceptance_problems()) and len(samples) < 2:
        reply, sample = observer.observe(send, counting="with lines" if samples else "alone")
        samples.append(sample)
    if problems:
        return reply.observation(problems)
    first, second = samples
    require_modules(session, second)
    gaps = list(dict.fromkeys(first.gaps + second.gaps))
    if compiled := [module.name for module in second.modules if module.compiled]:
        gaps.append(f"The compiled parts of {first_few(compiled, 4)} cannot be counted; run them eagerly.")
    reached = log.files_run_since(start)
    opaque = {file.path for file in log.files if file.opaque}
    unreached = {file.path for file in log.files} - reached - opaque
    files = (tuple(sorted(paths)) for paths in (reached, unreached, opaque))
    counted = CostSample(first.count, second.count, _answer_length(reply, first), tuple(gaps), *files)
    return reply.observation([], sample=counted)


def _answer_length(reply: Reply, sample: ModuleSample) -> int:
    """Returns the tokens that the reply states, or else the steps in which a module was given one more token."""
    if isinstance(stated := reply.value_at("usage.completion_tokens"), int):
        return stated
    steps = (
        1 + sum(after.padded in (1, before.padded + 1) for before, after in pairwise(module.encodings))
        for module in sample.modules
        if module.encodings
    )
    return max(steps, default=0)
