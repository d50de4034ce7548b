"""What is sent to a target, and what comes back."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from backport_evidence.model.run import Outcome
from backport_validators.media.files import Media

# The OpenAI-style routes that take a form.
_FORM_ROUTES = re.compile(r"/(?:videos(?:/sync)?|images/(?:edits|variations)|audio/(?:transcriptions|translations))/?$")
ABSENT: Any = object()


class JobPolling(Struct, frozen=True):
    """How to follow a reply that is only a promise. `id` and `status` are fields of the replies."""

    id: str = "id"
    status: str = "status"
    poll: str = "{endpoint}/{id}"
    content: str = "{endpoint}/{id}/content"
    done: tuple[str, ...] = ("completed", "succeeded")
    failed: tuple[str, ...] = ("failed", "cancelled", "error", "expired")


class Request(Struct, frozen=True, rename="kebab"):
    """For a pipeline, `json` holds the call's keyword arguments."""

    endpoint: str = ""
    method: str | None = None
    json: dict[str, Any] | None = None
    form: dict[str, Any] | None = None
    files: dict[str, str | tuple[str, ...]] = {}
    multipart: bool = False
    headers: dict[str, str] = {}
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

    def with_fields(self, values: Mapping[str, Any], *, keep_own: bool = False) -> Self:
        """Keys may be dotted paths into the JSON."""
        fields = deepcopy(self.fields)
        for path, value in values.items():
            parent, _, key = path.rpartition(".")
            holder = look_up(fields, parent) if parent and not self.is_form else ABSENT
            holder, key = (holder, key) if isinstance(holder, dict) else (fields, path)
            if not (keep_own and key in holder):
                holder[key] = value
        return replace(self, form=fields) if self.is_form else replace(self, json=fields)


class Reply(Struct, frozen=True):
    """`rejected` is a refusal that blames the request; `error` is any other failure."""

    result: Literal["accepted", "rejected", "error"]
    how: str  # "400", "a failed job", "ValueError"
    summary: str  # the exchange in short
    status: int | None = None
    message: str = ""  # why it was not accepted
    text: str = ""
    document: Any = None
    job: str | None = None
    media: tuple[Media, ...] = ()
    unseen: tuple[str, ...] = ()  # parts of the result that we could not take in
    log: str = ""
    measured: dict[str, Any] = {}

    @property
    def refusal(self) -> str:
        return f"{self.how}: {self.message}" if self.message else self.how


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
