"""The `image-count` kind: as many input images as the cap are served, and one more is clearly refused."""

import base64
from functools import partial
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from backport_evidence.model.run import Observation, Problem
from backport_evidence.text import count
from backport_validators.checks.serving.base import (
    Cases,
    ServiceCheck,
    Session,
    decoded,
    not_accepted,
    observed,
    require_pattern,
    unclear_rejection,
)
from backport_validators.checks.serving.prompts import plain_prompt
from backport_validators.media.files import DECODERS, SIZE, upload
from backport_validators.services.messages import Reply


class ImageCountCheck(ServiceCheck, frozen=True):
    limit: Annotated[int, Meta(gt=0, le=1000)]
    field: str = "image"
    image_size: Annotated[str, Meta(pattern=SIZE)] = "512x512"
    reason: str = r"(?s)(?=.*image).*(?:\d|most|many|limit|exceed|maximum|only|single)"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_pattern(self.reason, "reason")

    @property
    def libraries(self) -> tuple[str, ...]:
        return DECODERS

    def cases(self, session: Session) -> Cases:
        return {
            count(self.limit, "image"): partial(self._at_cap, session),
            count(self.limit + 1, "image"): partial(self._over_cap, session),
        }

    def _at_cap(self, session: Session) -> Observation:
        reply = self._send(session, self.limit)
        media, undecodable = decoded(reply)
        size = next((each["size"] for each in media if "size" in each), None)
        empty = [] if size else [Problem("empty", "Accepted, but no image or video came back")]
        return observed(
            reply, not_accepted(reply) or undecodable or empty, f"Accepted; the output is {size}.", claimed=True
        )

    def _over_cap(self, session: Session) -> Observation:
        reply = self._send(session, self.limit + 1)
        problems = unclear_rejection(reply, self.reason, "Accepted: there is no such cap")
        return observed(reply, problems, f"Rejected with {reply.refusal}", claimed=True)

    def _send(self, session: Session, number: int) -> Reply:
        request = self.base_request
        if self.pipeline:
            return session.send(request.with_fields({self.field: [{"image": self.image_size}] * number}))
        if request.json is None:
            request = replace(request, files=request.files | {self.field: (self.image_size,) * number})
        else:
            images = (upload(self.image_size, index, session.context.services.locate)[1] for index in range(number))
            urls = [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in images]
            request = request.with_fields({self.field: urls})
        return session.send(request.with_fields({"prompt": plain_prompt(4)}, keep_own=True))
