"""The `output` kind."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from backport_evidence.model.run import Finding, Observation, Outcome
from backport_evidence.verdicts.pass_fail import judge_comparison
from backport_evidence.verdicts.replies.output import Bounds
from backport_evidence.verdicts.replies.output_findings import judge_output
from backport_evidence.verdicts.stream_ends import common_end
from backport_validators.api.context import CheckContext
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.request_file import read_requests
from backport_validators.media.files import DECODERS, Parts
from backport_validators.services.messages import Reply, Request, ServiceError

Tolerance = Annotated[float, Meta(ge=0)]
Reason = Annotated[str, Meta(pattern=r"\S")]


class OutputCheck(ServiceCheck, frozen=True):
    """Checks that the same seed and input give the same image, video, sound, tensor or JSON on head as on base.

    With both `server` and `pipeline`, it compares each side's served result with its offline one.
    """

    #: This goes to a server. In a pipeline it seeds torch, NumPy, `random`, and a `seed` or `generator` argument.
    seed: Annotated[int, Meta(ge=0)] = 0
    seed_field: str = "seed"  #: A server gets the seed in this field. With `""`, it gets none.
    requests: str | None = None  #: Each line of this JSON Lines file is sent, as in an `http` check.
    field: str = ""  #: Only this part of the result is compared.
    #: Arrays are read as this. By default, one named `images`, `frames` or `video` is a picture if it looks like one.
    media: Literal["image", "video", "tensor"] | None = None
    ssim: Annotated[float, Meta(gt=0, le=1)] | None = None  #: Pictures must reach this SSIM.
    psnr: Annotated[float, Meta(gt=0)] | None = None  #: Pictures must reach this PSNR, in dB.
    rtol: Tolerance | None = None  #: Tensors and sound may differ by this fraction. With only `atol`, it is 0.
    atol: Tolerance | None = None  #: Tensors and sound may differ by this amount. With only `rtol`, it is 0.
    #: With no bounds stated, base runs up to this many times, and head may stray twice as far as those runs did.
    repeats: Annotated[int, Meta(ge=2)] = 5
    #: A changed result passes, with a warning that shows this reason. A table, as in `{ "usage.total_tokens" = "…" }`,
    #: excuses only those paths. Take it out after the backport.
    accept: Reason | dict[str, Reason] | None = None

    def validate_services(self) -> None:
        if not self.services:
            raise ValueError("it needs a `server`, a `pipeline`, or both to compare served with offline")
        if self.server and not (self.base_request.endpoint or self.requests):
            raise ValueError("it needs an `endpoint`")
        if self.requests and self._served_against_offline:
            raise ValueError("`requests` needs one target, since a server and a pipeline name their inputs differently")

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
            return {session.context.name: partial(self.observe_request, session, self.base_request)}
        path = session.context.services.locate(self.requests)
        replayed = read_requests(path, self.base_request, for_server=bool(self.server))
        return {name: partial(self.observe_request, session, request) for name, (request, _) in replayed.items()}

    def judge(self, context: CheckContext, base: Observation | None, head: Observation) -> Finding:
        from backport_validators.checks.serving.output.compare import has_nan

        if self._served_against_offline:
            return judge_comparison(context.name, base, head, partial(self._compare, context))
        return judge_output(context.name, base, head, partial(self._compare, context), has_nan)

    def _compare(
        self, context: CheckContext, base: Sequence[Parts], head: Sequence[Parts], finding: Finding
    ) -> Finding:
        from backport_validators.checks.serving.output.compare import OutputComparer

        # Bisection judges other commits against the same base, in a folder of its own, and keeps no pictures.
        reported = all(context.executor.run_folder in part.path.parents for run in base for part in run)
        comparer = OutputComparer(self._bounds, context.executor, reported=reported, accept=self.accept)
        if self._served_against_offline:
            return comparer.served_against_offline(base, head, finding, should_mend=self.proves is not None)
        return comparer.head_against_base(base, head, finding)

    def observe_request(self, session: Session, request: Request) -> Observation:
        """Returns as its sample a list of runs: head's one, base's repeats, or an offline run and a served one."""
        from backport_validators.checks.serving.output.compare import needs_no_repeat

        if self._served_against_offline:
            plan = [(self.services[1], Request()), (self.services[0], request)]
        else:
            plan = [(self.services[0], request)] * (self.repeats if session.context.side == "base" else 1)
        runs, replies = list[Parts](), list[Reply]()
        for service, planned in plan:
            reply = self._send_seeded(session, planned, service)
            if problems := reply.acceptance_problems() or reply.decode_media()[1]:
                # If base fails only at a repeat, head must still give what base gave before that.
                return reply.observation(problems, sample=None if self._served_against_offline else tuple(runs) or None)
            replies.append(reply)
            runs.append(self._parts(reply, session))
            if not self._served_against_offline and needs_no_repeat(runs, self._bounds):
                break
        shown = "\n".join(reply.summary for reply in (replies if self._served_against_offline else replies[:1]))
        end = common_end(reply.stream_end for reply in replies)
        return Observation("", Outcome.PASSED, output=shown, sample=tuple(runs), stream_end=end)

    def _send_seeded(self, session: Session, request: Request, service: str) -> Reply:
        if not service.startswith("server"):
            return session.send(request, service, seed=self.seed)
        if self.seed_field and (request.fields or request.files):
            request = request.with_fields({self.seed_field: self.seed}, keep_own=True)
        return session.send(request, service)

    def _parts(self, reply: Reply, session: Session) -> Parts:
        from backport_validators.checks.serving.output.parts import parts_of

        if unseen := [part for part in reply.unseen if part.startswith(self.field)]:
            message = f"This part of the result cannot be compared: {unseen[0]}. Name another with `field`."
            raise ServiceError(Outcome.UNAVAILABLE, message, reply.summary)
        as_numbers = self._bounds.for_tensors and not self._bounds.for_pictures
        wanted = self.media or ("tensor" if as_numbers else None)
        parts = parts_of(reply, self.field, wanted, session.new_stem(), with_json=not self._served_against_offline)
        if not parts:
            what = f"`{self.field}`" if self.field else "image, video, audio, tensor or data"
            raise ServiceError(Outcome.UNAVAILABLE, f"The result has no {what} to compare.", reply.summary)
        return parts
