"""The `sequence-length` kind: a prompt at the limit is served, and one token more is clearly refused."""

from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation, Problem
from backport_evidence.verdicts.sequence_length import TokenLimit, judge_limit
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import (
    Cases,
    ServiceCheck,
    Session,
    not_accepted,
    observed,
    require_pattern,
    unclear_rejection,
)
from backport_validators.checks.serving.prompts import Prompts, plain_prompt
from backport_validators.services.huggingface import TOKENIZER_FILES, Model
from backport_validators.services.messages import Reply

Positive = Annotated[int, Meta(gt=0)]


class SequenceLengthCheck(ServiceCheck, frozen=True):
    tokenizer: str | Model
    limit: Positive | None = None
    search_up_to: Positive = 8192
    field: str = "prompt"
    negative: bool | str = True
    template: str = "{prompt}"
    special_tokens: bool = True
    # Both a subject and a complaint, so that a crash that merely mentions a tokenizer is no reason.
    reason: str = (
        r"(?s)(?=.*(?:token|length|prompt|sequence|input)).*(?:too (?:long|many)|longer|limit|exceed|max|at most)"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_pattern(self.reason, "reason")
        if "{prompt}" not in self.template:
            raise ValueError("template needs a {prompt} in it")

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("transformers",)

    def models(self, places: list[Path]) -> tuple[Model, ...]:
        """A name is a folder if there is one, or if it cannot be a Hub id."""
        model = self.tokenizer
        if isinstance(model, str):
            if (
                model.startswith((".", "/", "{", "$", "~"))
                or model.count("/") > 1
                or any((each / model).is_dir() for each in places)
            ):
                return ()
            repo, _, revision = model.partition("@")
            model = Model(repo, revision or None)
        return (replace(model, include=model.include or TOKENIZER_FILES),)

    def cases(self, session: Session) -> Cases:
        services = session.context.services
        on_hub = self.models(services.places)
        folder = services.model_path(on_hub[0]) if on_hub else services.locate(str(self.tokenizer), folder=True)
        prompts = Prompts(folder, self.template, self.special_tokens)
        negative = "negative_prompt" if self.negative is True else self.negative or ""
        cases = {}
        for field in filter(None, (self.field, negative)):
            probe = _Field(self, session, prompts, field)
            if self.limit is None:
                cases[f"{field}: limit"] = probe.search
            else:
                cases[f"{field}: {self.limit} tokens"] = partial(probe.at_limit, self.limit)
                cases[f"{field}: {self.limit + 1} tokens"] = partial(probe.over_limit, self.limit)
        return cases

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_limit(context.name, base, head)


class _Field:
    def __init__(self, check: SequenceLengthCheck, session: Session, prompts: Prompts, field: str) -> None:
        self._check = check
        self._session = session
        self._prompts = prompts
        self._field = field

    def at_limit(self, limit: int) -> Observation:
        reply = self._send(limit)
        return observed(reply, not_accepted(reply), "Accepted.", claimed=True)

    def over_limit(self, limit: int) -> Observation:
        reply = self._send(limit + 1)
        problems = unclear_rejection(
            reply, self._check.reason, "Accepted: it is cut off silently, or there is no limit"
        )
        return observed(reply, problems, f"Rejected with {reply.refusal}", claimed=True)

    def search(self) -> Observation:
        """Bisects between a length that is accepted and one that is not."""
        low, high = self._prompts.shortest, self._check.search_up_to
        reply = self._send(low)
        if problems := not_accepted(reply):
            return observed(reply, problems, "", claimed=True)
        refused = self._send(high)
        if refused.result == "accepted":
            problem = Problem(
                "accepted", f"{high} tokens are accepted: they are cut off silently, or the limit is higher"
            )
            return observed(refused, [problem], "", sample=TokenLimit(high, exact=False))
        while high - low > 1:
            reply = self._send(middle := (low + high) // 2)
            low, high, refused = (middle, high, refused) if reply.result == "accepted" else (low, middle, reply)
        problems = unclear_rejection(refused, self._check.reason, "")
        return observed(
            refused, problems, f"One more is rejected with {refused.refusal}", sample=TokenLimit(low, exact=True)
        )

    def _send(self, tokens: int) -> Reply:
        request = self._check.base_request
        if request.endpoint.rstrip("/").endswith("/images/edits") and request.is_form and not request.files:
            request = replace(request, files={"image": "512x512"})
        request = request.with_fields({self._check.field: plain_prompt(1)})
        return self._session.send(request.with_fields({self._field: self._prompts.of_length(tokens)}))
