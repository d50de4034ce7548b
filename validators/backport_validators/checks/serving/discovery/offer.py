"""Asks one side's server what it offers, and makes the requests that suit it."""

import math
import struct
import time
import wave
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import PurePath

from msgspec.structs import replace

from backport_evidence.verdicts.replies.openapi import Description
from backport_validators.checks.serving.base import Session
from backport_validators.checks.serving.discovery.openapi import read_description
from backport_validators.checks.serving.discovery.routes import IMAGE_SIZE, MADE_UP_SOUND, NOT_STANDARD, Fields, Route
from backport_validators.services.messages import Reply, Request, look_up
from backport_validators.system.durations import seconds

_RATE = 16_000
# An example keeps its prompt, but not the sizes that would make it take minutes.
_ALWAYS_CHEAP = {"size": IMAGE_SIZE, "num_inference_steps": 2, "num_frames": 5, "max_tokens": 12}
_CHEAP = {**_ALWAYS_CHEAP, "width": 64, "height": 64, "seconds": 1, "max_completion_tokens": 12}


class Offer:
    """`own_fields` are the user's, by route."""

    def __init__(self, session: Session, headers: dict[str, str], own_fields: Mapping[str, Fields]) -> None:
        self._session = session
        self._headers = headers
        self._own_fields = own_fields
        self._spec = session.context.services.spec_of(session.service_name)

    def wait_until_healthy(self) -> None:
        """Waits for a server that opens its port while it still loads its model."""
        service = self._session.context.service(self._session.service_name)

        def is_healthy() -> bool:
            if is_loading := self.get("/health").status == 503:
                time.sleep(0.5)
            return not is_loading

        service.wait_until_ready(is_healthy, seconds(self._spec.ready_timeout))

    def get(self, path: str) -> Reply:
        return self._session.send(self.get_request(path))

    def get_request(self, path: str) -> Request:
        return Request(path, headers=self._headers)

    def adopt(self, request: Request, contents: Mapping[str, bytes]) -> Request:
        """Returns an example's request made cheap and for this server's model, with its files on disk."""

        def on_disk(source: str) -> str:
            if source not in contents:
                return source
            folder = self._session.new_stem()
            folder.mkdir()
            (folder / PurePath(source).name).write_bytes(contents[source])
            return str(folder / PurePath(source).name)

        if request.fields:
            described = self.description.get(f"POST {request.endpoint}", ["max_tokens"] if request.last_message else [])
            fields = {**request.fields, **{key: _CHEAP[key] for key in _ALWAYS_CHEAP if key in described}}
            fields = {key: self.model.get("id") if key == "model" else _CHEAP.get(key, fields[key]) for key in fields}
            request = request.with_body({key: value for key, value in fields.items() if key != "model" or value})
        listed = {field: (named,) if isinstance(named, str) else named for field, named in request.files.items()}
        files = {field: tuple(map(on_disk, named)) for field, named in listed.items()}
        return replace(request, headers=request.headers | self._headers, files={**files})

    def needs_key(self, routes: Iterable[Route]) -> bool:
        empty = (Request(self.path_of(route), json={}, headers=self._headers) for route in routes)
        return any(self._session.send(request).status in (401, 403) for request in empty)

    @cached_property
    def description(self) -> Description:
        return read_description(self.get("/openapi.json").document)

    @cached_property
    def model(self) -> Fields:
        """The entry of /v1/models that the server's command names, or else the first."""
        listed = look_up(self.get("/v1/models").document, "data")
        models = (
            [each for each in listed if isinstance(each, dict) and "id" in each] if isinstance(listed, list) else []
        )
        named = (each for each in models if str(each["id"]) in getattr(self._spec, "run", ""))
        return next(named, models[0] if models else {})

    def path_of(self, route: Route) -> str:
        usual = f"/v1{route.path}"
        listed = (name.removeprefix("POST ") for name in self.description if name.startswith("POST "))
        others = [path for path in listed if path.endswith(usual) or path == route.path]
        return usual if usual in others or not others else min(others, key=len)

    def described_fields(self, route: Route) -> set[str]:
        fields = self.description.get(f"POST {self.path_of(route)}", ())
        return {name for name in fields if "." not in name}

    def requests(self, route: Route) -> dict[str, Request]:
        """Returns the requests to try in turn until one is served, by the names of their findings."""
        extensions = {key: value for key, value in route.extensions.items() if key in self.described_fields(route)}
        small = {**route.steady, **route.small, **extensions}
        found = {route.name: self._request(route, small)}
        if route.other_input:
            name, fields, files = route.other_input
            found[f"{route.name} {name}"] = self._request(route, small | dict(fields), files)
        for name, fields in ("at its default size", route.steady), ("with no options", {}):
            if (request := self._request(route, fields)) not in found.values():
                found[f"{route.name} {name}"] = request
        return found

    def variations(self, route: Route, served: Request) -> Iterator[tuple[str, Request]]:
        """Yields the route's other cases, unless they need a field that it lacks."""
        described = self.described_fields(route)
        for name, fields in route.cases.items():
            if fields.keys() <= described if described else fields.keys().isdisjoint(NOT_STANDARD):
                kept = {key: value for key, value in {**served.fields, **fields}.items() if value is not None}
                yield name, served.with_body(kept)

    def _request(self, route: Route, options: Fields, files: Mapping[str, str] = {}) -> Request:
        described = self.described_fields(route)
        options = {"model": self.model.get("id"), **options}
        known = {key: value for key, value in options.items() if value is not None and key in (described or options)}
        sources = {**route.files, **files}
        uploads = {field: self._sound if source == MADE_UP_SOUND else source for field, source in sources.items()}
        request = Request(self.path_of(route), headers=self._headers, files={**uploads}, multipart=route.is_form)
        return request.with_body({**route.needed, **known, **self._own_fields.get(route.name, {})})

    @cached_property
    def _sound(self) -> str:
        """The path of a tone of one second."""
        path = str(self._session.new_stem().with_name("tone.wav"))
        with wave.open(path, "wb") as file:
            file.setparams((1, 2, _RATE, 0, "NONE", ""))
            file.writeframes(b"".join(struct.pack("<h", int(8000 * math.sin(step / 6))) for step in range(_RATE)))
        return path
