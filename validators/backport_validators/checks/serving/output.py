"""The `output` kind: the same seed and input must give the same result."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from backport_evidence.model.run import Finding, Observation, Outcome, Verdict
from backport_evidence.verdicts.output import Bounds
from backport_evidence.verdicts.output_parts import accept_change
from backport_evidence.verdicts.pass_fail import judge_comparison
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session, decoded, not_accepted, observed
from backport_validators.checks.serving.request_file import read_requests
from backport_validators.media.files import DECODERS, Parts
from backport_validators.services.messages import Reply, Request, ServiceError

Tolerance = Annotated[float, Meta(ge=0)]


class OutputCheck(ServiceCheck, frozen=True):
    """A sample is a list of runs: head's one, base's repeats, or a side's offline run and its served one."""

    seed: Annotated[int, Meta(ge=0)] = 0
    seed_field: str = "seed"
    requests: str | None = None
    field: str = ""
    media: Literal["image", "video", "tensor"] | None = None
    ssim: Annotated[float, Meta(gt=0, le=1)] | None = None
    psnr: Annotated[float, Meta(gt=0)] | None = None
    rtol: Tolerance | None = None
    atol: Tolerance | None = None
    repeats: Annotated[int, Meta(ge=2)] = 5
    accept: Annotated[str, Meta(pattern=r"\S")] | None = None

    def validate_services(self) -> None:
        if not self.services:
            raise ValueError("it needs a `server`, a `pipeline`, or both to compare served with offline")
        if self.server and not (self.base_request.endpoint or self.requests):
            raise ValueError("it needs an `endpoint`")
        if self.requests and self._served_against_offline:
            raise ValueError("`requests` needs one target, since a server and a pipeline name their inputs differently")
        if self.proves is not None and not self._served_against_offline:
            raise ValueError("base cannot differ from itself, so `proves` needs both a server and a pipeline")

    @property
    def libraries(self) -> tuple[str, ...]:
        return (*DECODERS, "torch")

    @property
    def _served_against_offline(self) -> bool:
        return len(self.services) == 2

    @property
    def _bounds(self) -> Bounds:
        return Bounds(self.ssim, self.psnr, self.rtol, self.atol)

    def cases(self, session: Session) -> Cases:
        if self.requests is None:
            return {session.context.name: partial(self._observe, session, self.base_request)}
        path = session.context.services.locate(self.requests)
        replayed = read_requests(path, self.base_request, for_server=bool(self.server))
        return {name: partial(self._observe, session, request) for name, (request, _) in replayed.items()}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        return judge_comparison(context.name, base, head, partial(self._compare, context))

    def _compare(
        self, context: CheckContext, base: Sequence[Parts], head: Sequence[Parts], finding: Finding
    ) -> Finding:
        from backport_validators.checks.serving.output_compare import Outputs

        # Bisection judges other commits against the same base, in a folder of its own, and keeps no pictures.
        reported = all(context.executor.run_folder in part.path.parents for run in base for part in run)
        outputs = Outputs(self._bounds, context.executor, reported=reported)
        if self._served_against_offline:
            finding = outputs.served_against_offline(base, head, finding, should_mend=self.proves is not None)
        else:
            finding = outputs.head_against_base(base, head, finding)
        if self.accept and finding.verdict is Verdict.PASSED:
            context.remark(f"{finding.id} did not change, so `accept` was not needed for it.")
        return accept_change(finding, self.accept) if self.accept else finding

    def _observe(self, session: Session, request: Request) -> Observation:
        runs: list[Parts] = []
        if self._served_against_offline:
            plan = [(self.services[1], Request()), (self.services[0], request)]
        else:
            calibrating = session.context.side == "base"
            plan = [(self.services[0], request)] * (self.repeats if calibrating else 1)
        summaries = []
        for target, each in plan:
            if target.startswith("server"):
                seed = {self.seed_field: self.seed} if self.seed_field and (each.fields or each.files) else {}
                reply = session.send(each.with_fields(seed, keep_own=True) if seed else each, target)
            else:
                reply = session.send(each, target, seed=self.seed)
            if problems := not_accepted(reply) or decoded(reply)[1]:
                return observed(reply, problems, "")
            summaries.append(reply.summary)
            runs.append(self._parts(reply, session))
            if not self._served_against_offline and self._enough(runs):
                break
        shown = summaries if self._served_against_offline else summaries[:1]
        return Observation("", Outcome.PASSED, output="\n".join(shown), sample=tuple(runs))

    def _enough(self, runs: list[Parts]) -> bool:
        """Base need not repeat what has stated bounds, nor go on once it has repeated itself exactly."""
        from backport_validators.checks.serving.output_compare import are_identical, is_bounded

        return all(is_bounded(part, self._bounds) for part in runs[0]) or (len(runs) == 2 and are_identical(*runs))

    def _parts(self, reply: Reply, session: Session) -> Parts:
        from backport_validators.checks.serving.output_compare import parts_of

        if unseen := [each for each in reply.unseen if each.startswith(self.field)]:
            message = f"This part of the result cannot be compared: {unseen[0]}. Name another with `field`."
            raise ServiceError(Outcome.UNAVAILABLE, message, reply.summary)
        as_numbers = self._bounds.for_tensors and not self._bounds.for_pictures
        parts = parts_of(reply, self.field, self.media or ("tensor" if as_numbers else None), session.new_stem())
        if not parts:
            what = f"`{self.field}`" if self.field else "image, video, audio, tensor or data"
            raise ServiceError(Outcome.UNAVAILABLE, f"The result has no {what} to compare.", reply.summary)
        return parts
