"""One exchange with a server on loopback: the request, its job if it starts one, and the result."""

import json
import mimetypes
import random
import re
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import requests
from msgspec.structs import replace
from requests.exceptions import InvalidJSONError
from requests.utils import default_headers
from urllib3 import HTTPConnectionPool
from urllib3.exceptions import HTTPError

from backport_evidence.model.run import Outcome
from backport_evidence.text import in_short
from backport_validators.media.files import is_empty, media_in_document, save_media, upload
from backport_validators.services.base import Call
from backport_validators.services.http_response import Response
from backport_validators.services.messages import ABSENT, JobPolling, Reply, ReplyResult, Request, ServiceError, look_up
from backport_validators.services.stream_joining import join_events
from backport_validators.services.token_times import Arrival, token_times

_WAITING = ("queued", "in_progress", "pending", "running", "processing", "submitted")
# These blame the caller, but not what it asked for.
_NOT_ABOUT_THE_REQUEST = (401, 403, 404, 405, 407, 408, 429)
_LARGEST_BODY = 2**30
_AS_JSON = (bool, dict, list)  # in a form
_Raw = tuple[int, str, bytes]  # a response's status, content type and body


class BrokenConnectionError(Exception):
    pass


class Exchange:
    """Sends one request. It may raise TimeoutError or BrokenConnectionError, and `lines` then tell how far it got."""

    def __init__(self, port: int, timeout: float, still_running: Callable[[], bool]) -> None:
        self.lines: list[str] = []
        self.seconds = 0.0  # from the first byte sent to the last one received
        self._began: float | None = None
        self._arrivals: list[Arrival] = []  # of the latest response
        self._port = port
        self._deadline = time.monotonic() + timeout
        self._still_running = still_running
        self._headers: dict[str, str] = {}

    def is_ok(self, path: str) -> bool:
        try:
            return self._fetch("GET", path).ok
        except (TimeoutError, BrokenConnectionError):
            return False

    def run(self, request: Request, call: Call) -> Reply:
        return self.begin(request, call)()

    def begin(self, request: Request, call: Call) -> Callable[[], Reply]:
        """Takes in the first response. The function that it returns reads that, and follows its job or its links."""
        self._headers = request.headers
        has_body = request.json is not None or request.form is not None or bool(request.files)
        method = (request.method or ("POST" if has_body else "GET")).upper()
        shown = in_short(request.fields | request.files) if has_body else ""
        self.lines.append(f"{method} {request.endpoint} {shown}".strip())
        raw = self._transfer(method, request.endpoint, **(_encode_body(request, call) if has_body else {}))
        return lambda: self._finish(request, call, method, Response.read(*raw))

    def _finish(self, request: Request, call: Call, method: str, first: Response) -> Reply:
        self.lines.append(f"→ {first}")
        job = request.job if isinstance(request.job, JobPolling) else JobPolling()
        job_id = look_up(first.document, job.id)
        waiting = method == "POST" and look_up(first.document, job.status) in (*_WAITING, *job.failed)
        if first.ok and request.job and job_id is ABSENT:
            return self._reply("error", first, first, how="no job", message=f"the reply has no `{job.id}`")
        if first.ok and job_id is not ABSENT and (request.job or (request.job is None and waiting)):
            places = {"{endpoint}": request.endpoint.rstrip("/"), "{id}": quote(str(job_id), safe="")}
            return self._follow_job(job, places, first, call)
        if first.ok:
            return self._accept_at_once(request, first, call)
        blames_request = 400 <= first.status < 500 and first.status not in _NOT_ABOUT_THE_REQUEST
        return self._reply("rejected" if blames_request else "error", first, first, message=first.reason)

    def _accept_at_once(self, request: Request, first: Response, call: Call) -> Reply:
        is_speech = request.endpoint.rstrip("/").endswith("/audio/speech")
        if is_speech and first.type == "application/octet-stream":
            first = first._replace(type="audio/pcm")
        must_hold_media = "/images/" in request.endpoint or (is_speech and bool(first.stream or not first.body))
        arrivals = self._arrivals
        reply = self._accept(first, first, first, call, must_hold_media=must_hold_media)
        wants_stream = request.fields.get("stream") in (True, "true") or request.endpoint.endswith("stream")
        if not (wants_stream or first.stream):
            return reply
        if reply.result == "accepted" and arrivals:
            is_audio = is_speech or first.type.startswith("audio/")
            reply = replace(reply, token_times=token_times(first.body, first.stream, arrivals, is_audio=is_audio))
        return replace(reply, stream_end=reply.stream_end or ())

    def _follow_job(self, job: JobPolling, places: dict[str, str], first: Response, call: Call) -> Reply:
        poll, content = job.poll, job.content
        for placeholder, value in places.items():
            poll, content = poll.replace(placeholder, value), content.replace(placeholder, value)
        pause = 0.02
        while True:
            polled = self._fetch("GET", poll)
            state = look_up(polled.document, job.status)
            if not polled.ok or state is ABSENT or state in (*job.done, *job.failed):
                break
            pause = min(pause * 1.5, 1)
            # A job's end is seen only at a poll. At fixed moments, that would round its time to steps.
            time.sleep(random.uniform(0, 2) * max(self.seconds / 1000, 0.002) if call.timed else pause)
        self.lines += [f"GET {poll}", f"→ {polled}"]
        # Some servers answer the poll of a failed job with the job's own error code.
        explained = not polled.ok and polled.status not in _NOT_ABOUT_THE_REQUEST and polled.document is not None
        if state in job.failed or explained:
            return self._reply("rejected", first, polled, how="a failed job", message=polled.reason, job="failed")
        if state not in job.done:
            return self._reply("error", first, polled, how="a lost job", message=str(polled))
        result = polled
        if content:
            result = self._fetch("GET", content)
            self.lines += [f"GET {content}", f"→ {result}"]
        if not result.ok:
            return self._reply("error", first, polled, how=f"{result.status} for its content", message=result.reason)
        return self._accept(first, polled, result, call, must_hold_media=not result.body, job="completed")

    def _accept(
        self, first: Response, last: Response, result: Response, call: Call, *, must_hold_media: bool, **more: Any
    ) -> Reply:
        joined = join_events(result.stream.events) if result.stream else None
        more |= {"joined": joined, "stream_end": result.stream.end if result.stream else None}
        if failure := result.failure:
            how = "a failed stream" if result.stream else f"an error inside a {result.status}"
            return self._reply("error", first, result, how=how, message=failure, **more)
        linked, unseen = self._fetch_links(result)
        document = result.document if joined is None else joined
        inline = [("body", result.type, result.body)] if document is None else media_in_document(document)
        saved = (
            save_media(name, media_type, content, call.stem.with_name(f"{call.stem.name}-{number}"))
            for number, (name, media_type, content) in enumerate([*inline, *linked], 1)
        )
        media = tuple(filter(None, saved))
        if empty := next(filter(is_empty, media), None):
            return self._reply("error", first, last, how=f"empty {empty.kind} data in {empty.name}")
        if must_hold_media and not (media or unseen):
            return self._reply("error", first, last, how=f"an empty {result.status}")
        return self._reply("accepted", first, last if media else result, media=media, unseen=unseen, **more)

    def _fetch_links(self, response: Response) -> tuple[list[tuple[str, str, bytes]], tuple[str, ...]]:
        """Returns what `data[].url` leads to on this server, and a description of each link that leads elsewhere."""
        found, unseen = [], []
        items = look_up(response.document, "data")
        own_link = rf"(?:http://(?:127\.0\.0\.1|localhost|0\.0\.0\.0):{self._port}/|(?!\w+:|//))(.*)"
        for index, item in enumerate(items if isinstance(items, list) else ()):
            link = look_up(item, "url")
            if isinstance(link, str) and not link.startswith("data:"):
                if own := re.fullmatch(own_link, link):
                    found.append((f"data.{index}.url", "image/", self._fetch("GET", f"/{own[1].lstrip('/')}").body))
                else:
                    unseen.append(f"data.{index}.url, a link to another host")
        return found, tuple(unseen)

    def _reply(self, result: ReplyResult, first: Response, last: Response, **more: Any) -> Reply:
        facts = {"how": str(first.status), "status": first.status, "text": last.text, "document": last.document}
        return Reply(result, summary="\n".join(self.lines), **facts | more)

    def _fetch(self, method: str, path: str, **body: Any) -> Response:
        return Response.read(*self._transfer(method, path, **body))

    def _transfer(self, method: str, path: str, **body: Any) -> _Raw:
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        if not self._still_running():
            raise BrokenConnectionError
        content, self._arrivals = bytearray(), []
        try:
            headers = {**default_headers(), **self._headers}
            sent = requests.Request(method, f"http://127.0.0.1:{self._port}{path}", headers, **body).prepare()
            # A session of `requests` takes more time than a quick server does.
            with HTTPConnectionPool("127.0.0.1", self._port, timeout=left, retries=False) as pool:
                self._began = self._began or time.perf_counter()
                parts = method, sent.path_url, sent.body, sent.headers
                with pool.urlopen(*parts, redirect=False, preload_content=False) as response:
                    # read1 returns what has come so far, so a body that trickles cannot outlast the deadline.
                    while chunk := response.read1(2**20, decode_content=True):
                        self._arrivals.append(Arrival(len(content) + len(chunk), time.perf_counter() - self._began))
                        content += chunk
                        if time.monotonic() > self._deadline:
                            raise TimeoutError
                        if len(content) > _LARGEST_BODY:
                            raise ServiceError(Outcome.NOT_RUN, f"The reply to {path} is over 1 GiB.")
                    self.seconds = time.perf_counter() - self._began
        except (ValueError, InvalidJSONError) as error:
            raise ServiceError(Outcome.NOT_RUN, f"The request cannot be sent: {error}") from error
        except (requests.RequestException, HTTPError) as error:
            raise TimeoutError if time.monotonic() >= self._deadline else BrokenConnectionError from error
        return response.status, response.headers.get("Content-Type", ""), bytes(content)


def _encode_body(request: Request, call: Call) -> dict[str, Any]:
    if not request.is_form:
        return {"json": json.loads(json.dumps(request.json, default=str))}  # TOML has dates.
    fields = []
    for name, value in request.fields.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                fields.append((name, json.dumps(item, default=str) if isinstance(item, _AS_JSON) else str(item)))
    if not request.is_multipart:
        return {"data": fields}
    parts: list[tuple[str, tuple[Any, ...]]] = [(name, (None, value)) for name, value in fields]
    for name, sources in request.files.items():
        for index, source in enumerate([sources] if isinstance(sources, str) else sources):
            file_name, content = upload(source, index, call.locate)
            parts.append((name, (file_name, content, mimetypes.guess_type(file_name)[0] or "application/octet-stream")))
    return {"files": parts}
