"""The `sequence-length` kind."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from backport_evidence.model.run import Finding, Observation
from backport_evidence.verdicts.replies.sequence_length import judge_limit
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.limits import search_limit
from backport_validators.checks.serving.prompts import Prompts, plain_prompt
from backport_validators.config.convert import require_pattern
from backport_validators.services.huggingface import TOKENIZER_FILES, Model
from backport_validators.services.messages import Reply

Positive = Annotated[int, Meta(gt=0)]
_REASON = r"(?s)(?=.*(?:token|length|prompt|sequence|input)).*(?:too (?:long|many)|longer|limit|exceed|max|at most)"
_WITHOUT_NEGATIVE = re.compile(r"/(?:completions|embeddings|responses|messages|rerank|score|audio/speech)/?$")


class SequenceLengthCheck(ServiceCheck, frozen=True):
    """Checks that a prompt at the token limit is served, and that one token more is refused with a reason."""

    #: A folder, a Hub id, `"id@revision"`, or a table with a model's keys. Its own code is never run.
    tokenizer: str | Model
    #: This many tokens must be served. Without it, bisection finds the limit on both sides, and one that fell or
    #: vanished is `regressed`.
    limit: Positive | None = None
    search_up_to: Positive = 8192  #: Bisection looks no further than this many tokens.
    #: The prompt goes into this field, which may be a path such as `"messages.0.content"`. In a chat, the default
    #: stands for the last message.
    field: str = "prompt"
    #: This field is tried too. `true` means `negative_prompt`, unless the route is one for text or speech, which has
    #: none. `false` means none.
    negative: bool | str = True
    template: str = "{prompt}"  #: The tokens are counted in this text, with the prompt in the place of `{prompt}`.
    special_tokens: bool = True  #: The tokenizer's special tokens count towards the limit, unless this is `false`.
    #: The refusal's message must match this pattern. The default wants both a subject, such as "token", and a
    #: complaint, such as "exceeds", so that a crash which merely mentions a tokenizer does not count. It also takes
    #: "too long", or a complaint that names the limit.
    reason: str = _REASON

    def __post_init__(self) -> None:
        super().__post_init__()
        require_pattern(self.reason, "reason")
        if "{prompt}" not in self.template:
            raise ValueError("template needs a {prompt} in it")

    @property
    def libraries(self) -> tuple[str, ...]:
        return ("transformers",)

    def models(self, places: list[Path]) -> tuple[Model, ...]:
        """Returns the tokenizer, unless it is a folder: one that exists, or a name that cannot be a Hub id."""
        model = self.tokenizer
        if isinstance(model, str):
            is_path = model.startswith((".", "/", "{", "$", "~")) or model.count("/") > 1
            if is_path or any((place / model).is_dir() for place in places):
                return ()
            repo, _, revision = model.partition("@")
            model = Model(repo, revision or None)
        return (replace(model, include=model.include or TOKENIZER_FILES),)

    def cases(self, session: Session) -> Cases:
        services = session.context.services
        on_hub = self.models(services.places)
        folder = services.model_path(on_hub[0]) if on_hub else services.locate(str(self.tokenizer), folder=True)
        prompts = Prompts(folder, self.template, self.special_tokens)
        cases = {}
        for field in filter(None, (self._prompt_field, self._negative_field)):
            send = partial(self._send, session, prompts, field)
            if self.limit is None:
                cases[f"{field}: limit"] = partial(
                    search_limit, send, (prompts.shortest, self.search_up_to), "token", self._reason
                )
            else:
                cases[f"{field}: {self.limit} tokens"] = partial(self._at_limit, send, self.limit)
                cases[f"{field}: {self.limit + 1} tokens"] = partial(self._over_limit, send, self.limit)
        return cases

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_limit(context.name, base, head)

    @property
    def _prompt_field(self) -> str:
        request = self.base_request
        return (self.field == "prompt" and "prompt" not in request.fields and request.last_message) or self.field

    @property
    def _negative_field(self) -> str:
        if self.negative is not True:
            return self.negative or ""
        request = self.base_request
        lacks_it = request.last_message or _WITHOUT_NEGATIVE.search(request.endpoint)
        return "" if lacks_it and "negative_prompt" not in request.fields else "negative_prompt"

    def _reason(self, limit: int) -> str:
        return length_reason(limit) if self.reason == _REASON else self.reason

    def _at_limit(self, send: Callable[[int], Reply], limit: int) -> Observation:
        reply = send(limit)
        return reply.observation(reply.acceptance_problems(), "Accepted.", claimed=True)

    def _over_limit(self, send: Callable[[int], Reply], limit: int) -> Observation:
        reply = send(limit + 1)
        problems = reply.rejection_problems(
            self._reason(limit), "Accepted: it is cut off silently, or there is no limit"
        )
        return reply.observation(problems, f"Rejected with {reply.refusal}", claimed=True)

    def _send(self, session: Session, prompts: Prompts, field: str, tokens: int) -> Reply:
        request = self.base_request
        if request.endpoint.rstrip("/").endswith("/images/edits") and request.is_form and not request.files:
            request = replace(request, files={"image": "512x512"})
        request = request.with_fields({self._prompt_field: plain_prompt(1)})
        return session.send(request.with_fields({field: prompts.of_length(tokens)}))


def length_reason(limit: int) -> str:
    """Returns the pattern for a refusal that says clearly that a prompt is longer than `limit`."""
    return rf"{_REASON}|too long|(?:limit|exceed|max|at most|more than).*\b{limit}\b"
