"""Tries on one side all that its server offers. Head finds out what that is, and base is asked for the same cases."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_evidence.text import count, first_few
from backport_validators.checks.serving.base import Session
from backport_validators.checks.serving.cost import observe_cost
from backport_validators.checks.serving.discovery.offer import Offer
from backport_validators.checks.serving.discovery.routes import IMAGE_SIZE, Route
from backport_validators.checks.serving.discovery.short_load import observe_load
from backport_validators.checks.serving.examples.finder import Example
from backport_validators.checks.serving.expectations import Expect
from backport_validators.checks.serving.http import observe_request
from backport_validators.checks.serving.image_count import IMAGE_REASON, with_images
from backport_validators.checks.serving.limits import search_limit
from backport_validators.checks.serving.modules import observe_modules
from backport_validators.checks.serving.output.check import OutputCheck
from backport_validators.checks.serving.sequence_length import length_reason
from backport_validators.media.files import PICTURES
from backport_validators.services.messages import Reply, Request, ServiceError

# A case's name is a request's, such as "chat", or that and one of these, such as "chat: prompt limit".
PROMPT_LIMIT, IMAGE_CAP, BAD_REQUEST = "prompt limit", "image cap", "bad request"
PADDING, DEVICES, COST, LOAD = "padding", "devices", "cost", "load"
DESCRIPTION, MODELS, ROUTES, EXAMPLE = "OpenAPI description", "list of models", "(routes)", "example "
_WORDS, _IMAGES = (1, 2048, 8192, 32768), (1, 5, 9, 17)
_PATIENCE = 3  # seconds
_MOST_EXAMPLES = 20

Case = tuple[str, Callable[[], Observation]]


class CaseRunner(NamedTuple):
    session: Session
    offer: Offer
    output: OutputCheck
    only: Collection[str] | None
    seeks_limits: bool

    def run(self, routes: Collection[Route], examples: list[Example]) -> Iterator[Observation]:
        models = partial(self.output.observe_request, self.session, self.offer.get_request("/v1/models"))
        yield from self._try((DESCRIPTION, self._description), (MODELS, models))
        served, refused = dict[str, Request](), dict[str, Observation]()
        loaded: list[Observation] = []  # Only the first route that is served gets a load.
        for route in routes:
            if self.only is None or any(name.startswith(route.name) for name in self.only):
                yield from self._route(route, served, refused, loaded)
        unserved = {self.offer.path_of(route) for route in routes if route.name in refused}
        wanted = [example for example in examples if example.request.endpoint not in unserved or self.only]
        if len(wanted) > _MOST_EXAMPLES and not self.only:
            self.session.context.remark(f"Only the first {_MOST_EXAMPLES} of {len(wanted)} examples were sent.")
        for example in wanted if self.only else wanted[:_MOST_EXAMPLES]:
            yield from self._example(example)
        if self.only is None:
            yield self._summary(routes, served, refused)

    def _route(
        self, route: Route, served: dict[str, Request], refused: dict[str, Observation], loaded: list[Observation]
    ) -> Iterator[Observation]:
        for name, request in self.offer.requests(route).items():
            if (
                self.only is None
                and route.name in refused
                and not self._is_worth_trying(route, name, refused[route.name])
            ):
                continue
            seen = self._try((name, partial(self.output.observe_request, self.session, request)))
            yield from seen
            if self.only is not None:
                yield from self._try(*self._cases(route, name, request), self._load(route, name, request))
            elif seen[0].outcome is Outcome.PASSED:
                served[name] = request
                refused.pop(route.name, None)
                if not is_picture_chat(seen[0]):
                    yield from self._try(*self._cases(route, name, request))
                    if not loaded:
                        loaded += self._try(self._load(route, name, request))
                        yield from loaded
                return
            else:
                refused.setdefault(route.name, seen[0])

    def _is_worth_trying(self, route: Route, name: str, first: Observation) -> bool:
        """Whether a plainer request may be served where the first was not. It may also take far longer."""
        if first.wrong_reason or first.outcome is not Outcome.FAILED:
            return False
        has_other_input = bool(route.other_input and name.endswith(route.other_input[0]))
        return has_other_input or first.problems[0].refusal or not self.offer.described_fields(route)

    def _cases(self, route: Route, name: str, request: Request) -> Iterator[Case]:
        yield from self._inside(name, request)
        for case, varied in self.offer.variations(route, request):
            yield f"{name}: {case}", partial(self.output.observe_request, self.session, varied)
        yield f"{name}: {BAD_REQUEST}", partial(self._bad_request, route, request)
        brief = request.with_fields({"max_tokens": 1}) if "max_tokens" in request.fields else request
        if route.prompt and self.seeks_limits:
            yield f"{name}: {PROMPT_LIMIT}", partial(self._prompt_limit, route, brief)
        if route.images and self.seeks_limits:
            yield f"{name}: {IMAGE_CAP}", partial(self._image_cap, route, brief)

    def _load(self, route: Route, name: str, request: Request) -> Case:
        variations = dict(self.offer.variations(route, request))
        return f"{name}: {LOAD}", partial(observe_load, self.session, request, variations)

    def _inside(self, name: str, request: Request) -> Iterator[Case]:
        observe = cache(partial(observe_modules, self.session, request))
        yield from ((f"{name}: {case}", observe) for case in (PADDING, DEVICES))
        yield f"{name}: {COST}", partial(observe_cost, self.session, request)

    def _example(self, example: Example) -> Iterator[Observation]:
        name, request = EXAMPLE + example.name, example.request
        if self.only is not None and not any(case.startswith(name) for case in self.only):
            return
        request = self.offer.adopt(request, example.files)
        seen = self._try((name, partial(observe_request, self.session, request, Expect())))
        yield from seen
        # A PR's example may switch on just what the PR changes.
        is_of_series = example.name.partition(": ")[0] in self.session.context.project.descriptions
        if is_of_series and request.fields and (self.only or seen[0].outcome is Outcome.PASSED):
            yield from self._try(*self._inside(name, request))

    def _description(self) -> Observation:
        if not self.offer.description:
            raise ServiceError(Outcome.UNAVAILABLE, "/openapi.json gives no description.")
        return Observation("", Outcome.PASSED, sample=self.offer.description)

    def _bad_request(self, route: Route, request: Request) -> Observation:
        options = {key: value for key, value in request.fields.items() if key not in route.needed}
        reply = self.session.send(replace(request, files={}).with_body(options))
        problems = reply.rejection_problems("", "A request without its input is accepted")
        return reply.observation(problems, f"A request without its input is rejected with {reply.refusal}")

    def _prompt_limit(self, route: Route, request: Request) -> Observation:
        stated = self.offer.model.get("max_model_len")
        sizes = {*_WORDS, *((stated - 256, stated + 1) if isinstance(stated, int) and stated > 256 else ())}

        def send(words: int) -> Reply:  # Every tokenizer has one token for this word.
            return self.session.send(request.with_fields({route.prompt: " ".join(["the"] * words)}))

        return search_limit(send, sorted(sizes), "word", length_reason, _PATIENCE)

    def _image_cap(self, route: Route, request: Request) -> Observation:
        def send(number: int) -> Reply:
            return self.session.send(with_images(request, route.images, number, IMAGE_SIZE))

        return search_limit(send, _IMAGES, "image", lambda _: IMAGE_REASON, _PATIENCE)

    def _try(self, *cases: Case) -> list[Observation]:
        wanted = (case for case in cases if self.only is None or case[0] in self.only)
        return [self.session.try_case(name, partial(_attempt, observe)) for name, observe in wanted]

    def _summary(
        self, routes: Collection[Route], served: Mapping[str, Request], refused: Mapping[str, Observation]
    ) -> Observation:
        context = self.session.context
        failures = {name: each.problems[0].text if each.problems else each.detail for name, each in refused.items()}
        if served:
            untried = f" Left untried: {', '.join(refused)}." if refused else ""
            context.executor.announce(f"the server offers {', '.join(served)}.{untried}")
            return Observation(ROUTES, Outcome.PASSED, group=ROUTES, container=True)
        lines = "\n".join(f"{name}: {text}" for name, text in failures.items())
        return Observation(
            ROUTES, Outcome.NOT_RUN, _advice(refused, needs_key=self.offer.needs_key(routes)), lines, group=ROUTES
        )


def is_picture_chat(seen: Observation) -> bool:
    """Whether a picture model has answered in a chat. It then works at its full size, and may ignore the seed."""
    is_answer = seen.id.startswith("chat") and isinstance(seen.sample, tuple) and bool(seen.sample)
    return is_answer and any(part.kind in PICTURES for part in seen.sample[0])


def _attempt(observe: Callable[[], Observation]) -> Observation:
    """Turns an unknown route, and a result that cannot be looked at, into a failure that base may share."""
    try:
        return observe()
    except ServiceError as error:
        if error.outcome is not Outcome.UNAVAILABLE:
            raise
        problem = Problem("unavailable", str(error), refusal=True)
        return Observation("", Outcome.FAILED, output=error.output, problems=(problem,), wrong_reason=True)


def _advice(refused: Mapping[str, Observation], *, needs_key: bool) -> str:
    if needs_key:
        table = 'request.headers = { Authorization = "Bearer KEY" }'
        return f"The server asks for a key. Start it without one, or give a `serving` check `{table}`."
    if known := [name for name, seen in refused.items() if not seen.wrong_reason]:
        return (
            f"The server serves no request on {first_few(known, 4)}. If it needs other inputs, give them in `fields`."
        )
    return f"The server offers none of the {count(len(refused), 'known route')}. Check its own with `http` or `output`."
