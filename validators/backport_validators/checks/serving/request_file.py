"""Reads a JSON Lines file of requests."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from backport_evidence.errors import RefusedError
from backport_evidence.model.run import Outcome
from backport_validators.checks.serving.expectations import Expect
from backport_validators.config.convert import as_table, convert, decode_text
from backport_validators.services.messages import Request, ServiceError

_WHOLE_REQUEST = {"endpoint", "json", "form", "files"}
_LARGEST = 256 * 2**20


def read_requests(path: Path, template: Request, *, for_server: bool) -> dict[str, tuple[Request, Expect | None]]:
    """Returns the requests by name. A line is a request, an OpenAI batch entry, or only fields for the template."""
    requests: dict[str, tuple[Request, Expect | None]] = {}
    if path.stat().st_size > _LARGEST:
        raise ServiceError(Outcome.NOT_RUN, f"{path.name} is over {_LARGEST // 2**20} MiB. Split it among checks.")
    try:
        lines = decode_text(path.read_bytes()).split("\n")
    except (OSError, ValueError) as error:
        raise ServiceError(Outcome.NOT_RUN, f"{path.name} cannot be read as text: {error}") from error
    for number, line in enumerate(lines, 1):
        if line.strip():
            place = f"{path.name}:{number}"
            try:
                name, request, expect = _parse(json.loads(line), template, place)
                if for_server and not request.endpoint:
                    raise ValueError("neither it nor the check has an `endpoint`")
            except RefusedError as error:
                raise ServiceError(Outcome.NOT_RUN, f"{error} {error.hint}") from error
            except (ValueError, RecursionError) as error:
                raise ServiceError(Outcome.NOT_RUN, f"{place} is not a request: {error}.") from error
            requests[f"{name} ({place})" if name in requests else name or place] = request, expect
    if not requests:
        raise ServiceError(Outcome.NOT_RUN, f"{path.name} holds no request.")
    return requests


def _parse(line: Any, template: Request, place: str) -> tuple[str, Request, Expect | None]:
    if not isinstance(line, dict):
        raise ValueError("it is not an object")
    if "url" in line and isinstance(line.get("body"), dict):
        request = replace(template, endpoint=str(line["url"]), method=line.get("method"))
        return str(line.get("custom_id", "")), request.with_fields(line["body"]), None
    expect = convert(as_table(line["expect"], place), Expect, f"{place}, `expect`") if "expect" in line else None
    if not _WHOLE_REQUEST & set(line):
        # Recorded traffic may have a `name` of its own.
        ours = {key: line.pop(key) for key in ("name", "expect") if expect and key in line}
        return str(ours.get("name", "")), template.with_fields(line), expect
    own = convert(line, Request, place, "name", "expect")
    job = template.job if own.job is None else own.job
    request = replace(own, endpoint=own.endpoint or template.endpoint, headers=template.headers | own.headers, job=job)
    return str(line.get("name", "")), request, expect
