"""The `padding` kind."""

from functools import partial

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.verdicts.padding import Encoding, judge_encodings
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.prompts import plain_prompt
from backport_validators.services.messages import ServiceError


class PaddingCheck(ServiceCheck, frozen=True):
    """Checks that head pads no prompt for a pipeline's text encoder more than base does, or with `proves` less."""

    component: str = "text_encoder"  #: The text encoder's attribute on the pipeline.
    field: str = "prompt"  #: The prompt goes into this input.
    prompts: dict[str, str] = {}  #: These prompts, by name, replace the built-in short one and long one.

    def validate_services(self) -> None:
        if self.server or not self.pipeline:
            raise ValueError("it hooks the text encoder, so it needs a `pipeline`")

    def cases(self, session: Session) -> Cases:
        prompts = self.prompts or {"short prompt": plain_prompt(12), "long prompt": plain_prompt(160)}
        return {name: partial(self._observe, session, prompt) for name, prompt in prompts.items()}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_encodings(context.name, base, head, should_shrink=self.proves is not None)

    def _observe(self, session: Session, prompt: str) -> Observation:
        request = self.base_request.with_fields({self.field: prompt})
        reply = session.send(request, watch="encoder", settings={"component": self.component})
        if problems := reply.acceptance_problems():
            return reply.observation(problems)
        calls = tuple(Encoding(**call) for call in reply.measured["calls"])
        if not calls:
            raise ServiceError(Outcome.UNAVAILABLE, f"`{self.component}` did not run in this call.")
        return reply.observation([], "; ".join(map(str, calls)), sample=calls)
