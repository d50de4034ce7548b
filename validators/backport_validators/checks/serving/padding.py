"""The `padding` kind."""

from functools import partial

from backport_evidence.model.run import Finding, Observation
from backport_evidence.verdicts.replies.modules import judge_module_padding
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.modules import observe_modules
from backport_validators.checks.serving.prompts import plain_prompt

_EVERY_ENCODER = "text_encoder"


class PaddingCheck(ServiceCheck, frozen=True):
    """Checks that head pads no prompt for a text encoder more than base does, or with `proves` less."""

    #: Only this module is compared. The default stands for every module that is given tokens, whatever its name.
    component: str = _EVERY_ENCODER
    field: str = "prompt"  #: The prompt goes into this input or field, which may be a path: `"messages.0.content"`.
    prompts: dict[str, str] = {}  #: These prompts, by name, replace the built-in short one and long one.

    def cases(self, session: Session) -> Cases:
        prompts = self.prompts or {"short prompt": plain_prompt(12), "long prompt": plain_prompt(160)}
        return {name: partial(self._observe, session, prompt) for name, prompt in prompts.items()}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_module_padding(context.name, base, head, should_shrink=self.proves is not None)

    def _observe(self, session: Session, prompt: str) -> Observation:
        request = self.base_request.with_fields({self.field: prompt})
        only = "" if self.component == _EVERY_ENCODER else self.component
        return observe_modules(session, request, only, timed=self.component if self.pipeline else "")
