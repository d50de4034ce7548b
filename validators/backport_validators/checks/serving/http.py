"""The `http` kind."""

from functools import partial
from importlib.util import find_spec

from backport_evidence.model.run import Observation, Outcome
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.expectations import Expect
from backport_validators.checks.serving.request_file import read_requests
from backport_validators.media.files import DECODERS
from backport_validators.services.messages import Request, ServiceError


class HttpCheck(ServiceCheck, frozen=True):
    """Sends requests to a server, and checks that each is served and that its reply is as expected."""

    expect: Expect = Expect()  #: What each reply must be like.
    #: Each line of this JSON Lines file is sent, and is a finding. It holds fields for `request`, a whole request with
    #: its own `name` and `expect`, or an entry of an OpenAI batch file.
    requests: str | None = None

    def validate_services(self) -> None:
        if self.pipeline or not self.server:
            raise ValueError("it needs a `server`")
        if not self.requests:
            super().validate_services()

    @property
    def libraries(self) -> tuple[str, ...]:
        return DECODERS if self.expect.metadata else ()

    @property
    def reads_log(self) -> bool:
        return self.expect.reads_log

    def cases(self, session: Session) -> Cases:
        if self.requests is None:
            return {session.context.name: partial(observe_request, session, self.base_request, self.expect)}
        lines = read_requests(session.context.services.locate(self.requests), self.base_request, for_server=True)
        return {
            name: partial(observe_request, session, request, own or self.expect)
            for name, (request, own) in lines.items()
        }


def observe_request(session: Session, request: Request, expect: Expect) -> Observation:
    can_decode = all(map(find_spec, DECODERS))
    if expect.metadata and not can_decode:
        raise ServiceError(Outcome.NOT_RUN, "To decode media, install backport with its `ml` extra.")
    service = session.context.service(session.service_name)
    position = service.log_position
    reply = session.send(request)
    if expect.reads_log:
        service.require_searchable_log(position)
    if reply.media and not can_decode:
        session.context.remark("Its media were not decoded: that needs backport's `ml` extra.")
    media, problems = reply.decode_media() if can_decode else ([], [])
    problems = expect.result_problems(reply) or problems or list(expect.content_problems(reply, media))
    problems += expect.log_problems(reply.log)
    facts = dict.fromkeys(", ".join(f"{key} {value}" for key, value in part.items()) for part in media)
    return reply.observation(problems, "; ".join([reply.refusal, *facts]), reads_log=expect.reads_log)
