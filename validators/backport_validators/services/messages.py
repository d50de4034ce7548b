"""The request that is sent to a service, and the reply that comes back."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.run import Observation, Outcome, Problem
from backport_validators.media.files import Media
from backport_validators.services.token_times import TokenTimes

# The OpenAI-style routes that take a form.
_FORM_ROUTES = re.compile(r"/(?:videos(?:/sync)?|images/(?:edits|variations)|audio/(?:transcriptions|translations))/?$")
_LOG_LINES = 8
ReplyResult = Literal["accepted", "rejected", "error"]
ABSENT: Any = object()  # what `look_up` returns for a path that leads nowhere


class JobPolling(Struct, frozen=True):
    """A `job` table says how to follow a request that the server finishes in the background."""

    id: str = "id"  #: This field of the first reply holds the job's id.
    status: str = "status"  #: This field of each reply holds the job's state.
    poll: str = "{endpoint}/{id}"  #: This path is polled until the job ends.
    content: str = "{endpoint}/{id}/content"  #: The result is downloaded from here. With `""`, the last poll holds it.
    done: tuple[str, ...] = ("completed", "succeeded")  #: These states mean that the job succeeded.
    failed: tuple[str, ...] = ("failed", "cancelled", "error", "expired")  #: These states mean that it failed.


class Request(Struct, frozen=True, rename="kebab"):
    """A `request` table says what a check sends to its server, or how it calls its pipeline."""

    endpoint: str = ""  #: The path on the server, such as `"/v1/images/generations"`.
    method: str | None = None  #: The default is POST if there is a body, and otherwise GET.
    json: dict[str, Any] | None = None  #: The body as JSON. For a pipeline, it adds to the `inputs`.
    form: dict[str, Any] | None = None  #: These fields are sent as a form, instead of `json`.
    #: Each of these form fields sends a file, or a list of them. A size such as `"512x512"` makes up an image.
    files: dict[str, str | tuple[str, ...]] = {}
    #: With `true`, a form is sent as multipart even without files. OpenAI's video, image-edit and transcription routes
    #: imply it.
    multipart: bool = False
    headers: dict[str, str] = {}  #: These HTTP headers are sent with it.
    #: Says whether the reply starts a job to poll, or in a table how to poll it. By default, a POST that answers
    #: with an `id` and a waiting `status` does.
    job: bool | JobPolling | None = None

    def __post_init__(self) -> None:
        if self.endpoint and not self.endpoint.startswith("/"):
            raise ValueError(f"endpoint is '{self.endpoint}', but must be a path, such as '/v1/images/generations'")
        if self.json is not None and (self.form is not None or self.files or self.multipart):
            raise ValueError("a request has either `json`, or `form` and `files`")
        if self.method is not None and not re.fullmatch("[A-Za-z]+", self.method):
            raise ValueError(f"method is '{self.method}', but must be a word such as 'POST'")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[\w-]+:(?:[!-~][ -~]*)?", f"{name}:{value}", re.ASCII):
                raise ValueError(f"the header '{name}' must be plain ASCII, with no space in front")

    @property
    def is_form(self) -> bool:
        return self.json is None and (self.form is not None or self.is_multipart)

    @property
    def is_multipart(self) -> bool:
        return bool(self.files or self.multipart or _FORM_ROUTES.search(self.endpoint))

    @property
    def fields(self) -> dict[str, Any]:
        return self.json or self.form or {}

    @property
    def last_message(self) -> str:
        """The path of the content of a chat's last message, or "" if it is no chat."""
        messages = self.fields.get("messages")
        return f"messages.{len(messages) - 1}.content" if isinstance(messages, list) and messages else ""

    def with_fields(self, values: Mapping[str, Any], *, keep_own: bool = False) -> Self:
        """Returns a copy with these fields, whose keys may be dotted paths. With `keep_own`, none is overwritten."""
        fields = deepcopy(self.fields)
        for path, value in values.items():
            parent, _, key = path.rpartition(".")
            holder = look_up(fields, parent) if parent and not self.is_form else ABSENT
            if isinstance(holder, list) and look_up(holder, key) is not ABSENT:
                holder[int(key)] = holder[int(key)] if keep_own else value
                continue
            if not isinstance(holder, dict):
                holder, key = fields, path
            if not (keep_own and key in holder):
                holder[key] = value
        return self.with_body(fields)

    def with_body(self, fields: dict[str, Any]) -> Self:
        return replace(self, form=fields) if self.is_form else replace(self, json=fields)


class Reply(Struct, frozen=True):
    """What a service answered. `rejected` is a refusal that blames the request, and `error` is any other failure."""

    result: ReplyResult
    how: str  # "400", "a failed job", "ValueError"
    summary: str  # the exchange in short
    status: int | None = None
    message: str = ""  # why it was not accepted
    text: str = ""
    document: Any = None  # its JSON; for a stream, the list of its events
    joined: Any = None  # for a stream: its events joined into one document
    stream_end: tuple[str, ...] | None = None  # the signs that it was complete, if it is a stream or should be one
    token_times: TokenTimes | None = None  # if it is a stream or should be one
    job: str | None = None
    media: tuple[Media, ...] = ()
    unseen: tuple[str, ...] = ()  # parts of the result that we could not take in
    log: str = ""
    measured: dict[str, Any] = {}

    def value_at(self, path: str) -> Any:
        """Returns a part of its JSON, or ABSENT. A stream is joined, unless the path starts with an event's number."""
        is_joined = self.joined is not None and not path.partition(".")[0].isdecimal()
        return look_up(self.joined if is_joined else self.document, path)

    @property
    def refusal(self) -> str:
        return f"{self.how}: {self.message}" if self.message else self.how

    def observation(self, problems: Iterable[Problem], detail: str = "", **more: Any) -> Observation:
        """Returns a pass with `detail`, or a failure with the problems and the end of what was logged meanwhile."""
        more.setdefault("stream_end", self.stream_end)
        if not (found := tuple(problems)):
            return Observation("", Outcome.PASSED, detail, self.summary, **more)
        log = "\n".join(self.log.splitlines()[-_LOG_LINES:])
        return Observation("", Outcome.FAILED, "", f"{self.summary}\n\n{log}".strip(), found, **more)

    def acceptance_problems(self) -> list[Problem]:
        """Returns what is wrong if the request should have been served."""
        self._require_known_route()
        if self.result == "accepted":
            return []
        # A bare 500 tells one crash from another only in the log.
        raised = re.findall(r"\b(\w+(?:Error|Exception)):", self.log) if self.result == "error" else []
        key = " ".join([self.how, re.sub(r"[0-9][0-9a-f-]*", "", self.message), *sorted(set(raised))])
        is_refusal = self.result == "rejected"
        return [Problem(key, f"{'Rejected' if is_refusal else 'Failed'} with {self.refusal}", refusal=is_refusal)]

    def rejection_problems(self, reason: str, if_accepted: str = "") -> list[Problem]:
        """Returns what is wrong if the request should have been rejected, with a message that matches `reason`."""
        if self.result == "accepted":
            return [Problem("accepted", if_accepted)]
        self._require_known_route()
        if self.result == "error":
            return [Problem(f"error {self.how}", f"Not a client error, but {self.refusal}")]
        if not re.search(reason, self.message, re.IGNORECASE):
            return [Problem("unexplained", f"Rejected without saying why, with {self.refusal}")]
        return []

    def decode_media(self) -> tuple[list[dict[str, Any]], list[Problem]]:
        """Returns the metadata of each of its media, or else the problem that one cannot be decoded."""
        if not self.media:
            return [], []
        from backport_validators.media.decoding import UndecodableError, describe, interpret

        try:
            return [describe(interpret(media)) for media in self.media], []
        except UndecodableError as error:
            return [], [Problem("undecodable", f"The reply came, but {error}")]

    def _require_known_route(self) -> None:
        """Raises if the server does not know the route or the caller, which must never count as `preexisting`."""
        if self.status in (401, 403, 404, 405):
            raise ServiceError(Outcome.UNAVAILABLE, f"The server answered {self.refusal}", self.summary)


class ServiceError(Exception):
    """There is no reply to judge."""

    def __init__(self, outcome: Outcome, message: str, output: str = "") -> None:
        super().__init__(message)
        self.outcome = outcome
        self.output = output


def look_up(document: Any, path: str) -> Any:
    for key in filter(None, path.split(".")):
        if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        elif isinstance(document, dict) and key in document:
            document = document[key]
        else:
            return ABSENT
    return document
