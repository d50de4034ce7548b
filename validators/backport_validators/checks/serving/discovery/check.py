"""The settings of the `serving` kind, and which judge each of its cases gets."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, ClassVar

from backport_evidence.model.run import Finding, Observation
from backport_evidence.text import count
from backport_evidence.verdicts.measurements.cost import judge_cost
from backport_evidence.verdicts.measurements.load import compare_short_loads
from backport_evidence.verdicts.pass_fail import judge, judge_comparison
from backport_evidence.verdicts.replies import serving
from backport_evidence.verdicts.replies.modules import judge_module_devices, judge_module_padding
from backport_evidence.verdicts.replies.openapi import compare_descriptions
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.discovery import case_runner
from backport_validators.checks.serving.discovery.offer import Offer
from backport_validators.checks.serving.discovery.routes import ROUTES, SAMPLED
from backport_validators.checks.serving.examples.finder import Example, find_examples
from backport_validators.checks.serving.output.check import OutputCheck, Reason
from backport_validators.services.messages import Request

_NAMES = [route.name for route in ROUTES]


class ServingCheck(ServiceCheck, frozen=True):
    """Finds the OpenAI-style routes of a server, and compares its replies, limits and modules with base's.

    Of `request`, it takes only the `headers`.
    """

    reads_descriptions: ClassVar[bool] = True

    #: Only these are tried, of `chat`, `completions`, `embeddings`, `images`, `edits`, `videos`, `speech` and
    #: `transcription`.
    routes: tuple[str, ...] = ()
    #: These are added to a route's requests, or replace ours, as in `{ videos = { size = "832x480" } }`.
    fields: dict[str, dict[str, Any]] = {}
    limits: bool = True  #: With `false`, the prompt limit and the image cap are not sought.
    examples: bool = True  #: With `false`, the `curl` examples of the PRs and the docs are not sent.
    #: These changes are meant, for these reasons. A key is a finding's name, in which `*` matches any text, or a field
    #: such as `"usage.total_tokens"`. They become warnings.
    accept: dict[str, Reason] = {}

    def validate_services(self) -> None:
        if self.pipeline or not self.server:
            raise ValueError("it needs a `server`")
        if self.base_request != Request(headers=self.request.headers) or self.proves is not None:
            raise ValueError(
                "it makes its own requests, so give `fields`, or use another kind for a request or a proof"
            )
        if unknown := [name for name in (*self.routes, *self.fields) if name not in _NAMES]:
            raise ValueError(f"there is no route '{unknown[0]}'; the routes are {', '.join(_NAMES)}")

    @property
    def libraries(self) -> tuple[str, ...]:
        return self._output.libraries

    @property
    def _output(self) -> OutputCheck:
        fields = {path: reason for path, reason in self.accept.items() if path not in _NAMES and " " not in path}
        return OutputCheck(kind="output", server=self.server, endpoint="/", seed_field="", accept=fields or None)

    def cases(self, session: Session) -> Cases:
        Offer(session, self.request.headers, self.fields).wait_until_healthy()
        return {}

    def try_cases(self, session: Session, cases: Cases, only: Collection[str] | None) -> Iterator[Observation]:
        offer = Offer(session, self.request.headers, self.fields)
        routes = [route for route in ROUTES if route.name in (self.routes or _NAMES)]
        return case_runner.CaseRunner(session, offer, self._output, only, self.limits).run(
            routes, self._examples(session.context)
        )

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return serving.without_equal_measures(serving.with_accepted(self._judge(context, base, head), self.accept))

    def _judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        case, name = head.id.rpartition(": ")[2], context.name
        if head.group in (None, case_runner.ROUTES):
            return judge(name, base, head)
        if case == case_runner.COST:
            return serving.judge_observed(name, base, head, judge_cost)
        if case in (case_runner.PADDING, case_runner.DEVICES):
            padding = partial(judge_module_padding, should_shrink=False)
            return serving.judge_observed(
                name, base, head, padding if case == case_runner.PADDING else judge_module_devices
            )
        is_example = head.id.startswith(case_runner.EXAMPLE)
        by_kind: serving.Judge = partial(self._judge_output, context)
        if is_example or case == case_runner.BAD_REQUEST:
            by_kind = judge
        elif case in (case_runner.PROMPT_LIMIT, case_runner.IMAGE_CAP):
            by_kind = serving.judge_found_limit
        elif case == case_runner.LOAD:
            by_kind = partial(judge_comparison, compare=compare_short_loads)
        elif case == case_runner.DESCRIPTION:
            by_kind = partial(judge_comparison, compare=partial(compare_descriptions, accept=self.accept))
        expected = (
            is_example and head.id.removeprefix(case_runner.EXAMPLE).partition(": ")[0] in context.project.descriptions
        )
        optional = case in (SAMPLED, case_runner.MODELS, case_runner.LOAD) or case_runner.is_picture_chat(head)
        return serving.judge_attempt(name, base, head, by_kind, optional=optional, expected=expected)

    def _judge_output(self, context: CheckContext, check: str, base: Observation | None, head: Observation) -> Finding:
        return self._output.judge(context, base, head)

    def _examples(self, context: CheckContext) -> list[Example]:
        if not self.examples:
            return []
        change = context.project.whole_change or context.project.change
        examples, left_out = find_examples(change.head, context.project.descriptions, change.written)
        if left_out:
            context.remark(f"It leaves out {count(len(left_out), 'example')}. {' '.join(left_out[:3])}")
        return examples
