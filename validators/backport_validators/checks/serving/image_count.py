"""The `image-count` kind."""

import base64
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from backport_evidence.model.run import Observation, Problem
from backport_evidence.text import count
from backport_validators.checks.serving.base import Cases, ServiceCheck, Session
from backport_validators.checks.serving.prompts import plain_prompt
from backport_validators.config.convert import require_pattern
from backport_validators.media.files import DECODERS, SIZE, upload
from backport_validators.services.messages import ABSENT, Reply, Request, look_up

IMAGE_REASON = r"(?s)(?=.*image).*(?:\d|most|many|limit|exceed|maximum|only|single)"


class ImageCountCheck(ServiceCheck, frozen=True):
    """Checks that a request with as many input images as the cap is served, and that one more is clearly refused."""

    limit: Annotated[int, Meta(gt=0, le=1000)]  #: This many images must be served, with an output that decodes.
    #: The images go into this field. With `request.json`, they go as data URLs. In a chat, the default stands for the
    #: last message.
    field: str = "image"
    image_size: Annotated[str, Meta(pattern=SIZE)] = "512x512"  #: The size of the made-up images.
    #: The refusal's message must match this pattern. The default wants "image", and a number or a word like "limit".
    reason: str = IMAGE_REASON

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
        media, undecodable = reply.decode_media()
        size = next((facts["size"] for facts in media if "size" in facts), None)
        is_chat = bool(self.base_request.last_message)
        text = any(reply.value_at(f"choices.0.{key}.content") not in (ABSENT, None, "") for key in ("message", "delta"))
        size = size or ("text" if is_chat and text else None)
        empty = (
            [] if size else [Problem("empty", f"Accepted, but no {'text' if is_chat else 'image or video'} came back")]
        )
        problems = reply.acceptance_problems() or undecodable or empty
        return reply.observation(problems, f"Accepted; the output is {size}.", claimed=True)

    def _over_cap(self, session: Session) -> Observation:
        reply = self._send(session, self.limit + 1)
        problems = reply.rejection_problems(self.reason, "Accepted: there is no such cap")
        return reply.observation(problems, f"Rejected with {reply.refusal}", claimed=True)

    def _send(self, session: Session, number: int) -> Reply:
        request = self.base_request
        if self.pipeline:
            return session.send(request.with_fields({self.field: [{"image": self.image_size}] * number}))
        return session.send(with_images(request, self.field, number, self.image_size))


def with_images(request: Request, field: str, number: int, size: str) -> Request:
    """Returns a server's request with that many made-up images, and with a prompt if it had none."""
    if request.json is None:
        request = replace(request, files=request.files | {field: (size,) * number})
    else:
        images = (upload(size, index, Path)[1] for index in range(number))
        urls = [f"data:image/png;base64,{base64.b64encode(image).decode()}" for image in images]
        if request.last_message and field == "image":
            content = look_up(request.fields, request.last_message)
            text = content if isinstance(content, str) else plain_prompt(4)
            parts = content if isinstance(content, list) else [{"type": "text", "text": text}]
            parts = [*parts, *({"type": "image_url", "image_url": {"url": url}} for url in urls)]
            request = request.with_fields({request.last_message: parts})
        else:
            request = request.with_fields({field: urls})
    return request if request.last_message else request.with_fields({"prompt": plain_prompt(4)}, keep_own=True)
