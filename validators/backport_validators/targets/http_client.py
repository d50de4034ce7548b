"""One exchange with a server on loopback: the request, its job if it starts one, and the result."""

import json
import mimetypes
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import requests

from backport_validators.media.files import Media, media_in_document, save_media, upload
from backport_validators.targets.messages import ABSENT, Job, Reply, Request, in_short, look_up, shorten
from backport_validators.targets.target import Call

_WAITING = ("queued", "in_progress", "pending", "running", "processing", "submitted")
# These blame the caller, but not what it asked for.
_NOT_ABOUT_THE_REQUEST = (401, 403, 404, 405, 407, 408, 429)
_LARGEST_BODY = 2**30


class BrokenConnectionError(Exception):
    pass


class _Response(NamedTuple):
    status: int
    type: str
    body: bytes
    document: Any

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        return "" if b"\0" in self.body[:1000] else self.body.decode(errors="replace")

    def __str__(self) -> str:
        shown = in_short(self.text if self.document is None else self.document)
        return f"{self.status} {shown or (f'{self.type}, {len(self.body)} bytes' if self.body else '')}".strip()


class Exchange:
    """Raises TimeoutError or BrokenConnectionError. `lines` then tell how far it got."""

    def __init__(self, port: int, timeout: float, still_running: Callable[[], bool]) -> None:
        self.lines: list[str] = []
        self._origin = f"http://127.0.0.1:{port}"
        self._deadline = time.monotonic() + timeout
        self._still_running = still_running
        self._headers: dict[str, str] = {}

    def answers(self, path: str) -> bool:
        try:
            return self._fetch("GET", path).ok
        except (TimeoutError, BrokenConnectionError):
            return False

    def run(self, request: Request, call: Call) -> Reply:
        self._headers = request.headers
        has_body = request.json is not None or request.form is not None or bool(request.files)
        method = (request.method or ("POST" if has_body else "GET")).upper()
        shown = in_short(request.fields | request.files) if has_body else ""
        self.lines.append(f"{method} {request.endpoint} {shown}".strip())
        first = self._fetch(method, request.endpoint, **(_body(request, call) if has_body else {}))
        self.lines.append(f"→ {first}")
        job = request.job if isinstance(request.job, Job) else Job()
        job_id = look_up(first.document, job.id)
        waiting = method == "POST" and look_up(first.document, job.status) in (*_WAITING, *job.failed)
        if first.ok and request.job and job_id is ABSENT:
            return self._reply("error", first, first, how="no job", message=f"the reply has no `{job.id}`")
        if first.ok and job_id is not ABSENT and (request.job or (request.job is None and waiting)):
            places = {"{endpoint}": request.endpoint.rstrip("/"), "{id}": quote(str(job_id), safe="")}
            return self._follow(job, places, first, call)
        if first.ok:
            return self._reply("accepted", first, first, media=tuple(self._media(first, call)))
        blames_request = 400 <= first.status < 500 and first.status not in _NOT_ABOUT_THE_REQUEST
        return self._reply("rejected" if blames_request else "error", first, first, message=_reason(first))

    def _follow(self, job: Job, places: dict[str, str], first: _Response, call: Call) -> Reply:
        poll, content = job.poll, job.content
        for placeholder, value in places.items():
            poll, content = poll.replace(placeholder, value), content.replace(placeholder, value)
        pause = 0.02
        while True:
            polled = self._fetch("GET", poll)
            state = look_up(polled.document, job.status)
            if not polled.ok or state is ABSENT or state in (*job.done, *job.failed):
                break
            time.sleep(pause := min(pause * 1.5, 1))
        self.lines += [f"GET {poll}", f"→ {polled}"]
        # Some servers answer the poll of a failed job with the job's own error code.
        if state in job.failed or (not polled.ok and polled.status not in _NOT_ABOUT_THE_REQUEST):
            return self._reply("rejected", first, polled, how="a failed job", message=_reason(polled), job="failed")
        if state not in job.done:
            return self._reply("error", first, polled, how="a lost job", message=str(polled))
        result = polled
        if content:
            result = self._fetch("GET", content)
            self.lines += [f"GET {content}", f"→ {result}"]
        if not result.ok:
            return self._reply("error", first, polled, how=f"{result.status} for its content", message=_reason(result))
        return self._reply("accepted", first, polled, media=tuple(self._media(result, call)), job="completed")

    def _reply(
        self, result: Literal["accepted", "rejected", "error"], first: _Response, last: _Response, **more: Any
    ) -> Reply:
        facts = {"how": str(first.status), "status": first.status, "text": last.text, "document": last.document}
        return Reply(result, summary="\n".join(self.lines), **facts | more)

    def _media(self, response: _Response, call: Call) -> Iterator[Media]:
        if response.document is None:
            found = [("body", response.type, response.body)]
        else:
            found = list(media_in_document(response.document))
            items = look_up(response.document, "data")
            for index, item in enumerate(items if isinstance(items, list) else ()):
                path = str(look_up(item, "url")).removeprefix(self._origin)
                if path.startswith("/"):  # A link to any other host is not followed.
                    linked = self._fetch("GET", path)
                    found.append((f"data.{index}.url", "image/", linked.body))
        for index, (name, media_type, content) in enumerate(found):
            if media := save_media(name, media_type, content, call.stem.with_name(f"{call.stem.name}-{index + 1}")):
                yield media

    def _fetch(self, method: str, path: str, **body: Any) -> _Response:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if not self._still_running():
            raise BrokenConnectionError
        content = bytearray()
        try:
            with requests.Session() as session:
                session.trust_env = False  # A proxy cannot reach our loopback.
                options = {"headers": self._headers, "timeout": left, "stream": True, "allow_redirects": False}
                response = session.request(method, self._origin + path, **options, **body)  # type: ignore[arg-type]
                for chunk in response.iter_content(2**16):
                    content += chunk
                    if time.monotonic() > self._deadline or len(content) > _LARGEST_BODY:
                        raise TimeoutError
        except requests.RequestException as error:
            raise TimeoutError if time.monotonic() >= self._deadline else BrokenConnectionError from error
        try:
            document = json.loads(content) if content.lstrip().startswith((b"{", b"[")) else None
        except ValueError:
            document = None
        media_type = response.headers.get("Content-Type", "").partition(";")[0]
        return _Response(response.status_code, media_type, bytes(content), document)


def _body(request: Request, call: Call) -> dict[str, Any]:
    if not request.is_form:
        return {"json": request.json}
    fields = [
        (name, each if isinstance(each, str) else json.dumps(each))
        for name, value in request.fields.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    if not request.is_multipart:
        return {"data": fields}
    parts: list[tuple[str, tuple[Any, ...]]] = [(name, (None, value)) for name, value in fields]
    for name, sources in request.files.items():
        for index, source in enumerate([sources] if isinstance(sources, str) else sources):
            file_name, content = upload(source, index, call.locate)
            parts.append((name, (file_name, content, mimetypes.guess_type(file_name)[0] or "application/octet-stream")))
    return {"files": parts}


def _reason(response: _Response) -> str:
    for path in ("error.message", "detail.message", "detail", "error", "message"):
        value = look_up(response.document, path)
        if value is not ABSENT and value:
            return shorten(value if isinstance(value, str) else in_short(value), 600)
    return shorten(response.text, 600) if response.document is None else ""
