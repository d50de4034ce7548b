"""Turns one curl command into a request for the server under test. The command is never run."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote

from backport_validators.checks.serving.examples.shell_text import GAP, Command
from backport_validators.media.files import upload
from backport_validators.services.messages import Request

MADE_UP_IMAGE = "64x64"
Options = list[tuple[str, str]]
ReadFile = Callable[[str], str | None]

_SHORT = {"X": "request", "H": "header", "d": "data", "F": "form", "G": "get", "I": "head", "T": "upload-file"}
_SHORT_WITH_VALUE = "XHdFTAbcCDeEKmoPQrtuUwxyYz"
_LONG_WITH_VALUE = re.compile(
    r"request|header|data(?:-\w+)?|json|form(?:-string)?|url(?:-query)?|upload-file|output(?:-dir)?|user(?:-agent)?"
    r"|(?:connect|expect100)-timeout|max-\w+|retry(?:-delay|-max-time)?|write-out|dump-header|cookie(?:-jar)?|referer"
    r"|(?:no)?proxy|cacert|cert|key|config|resolve|connect-to|unix-socket|limit-rate|range|oauth2-bearer|trace(?:-ascii)?"
)
_PLACEHOLDER = r"\0[^\0]*\0|<[^<>]*>|\{+[^{}]*\}+"
_HOST = (
    r"(?i:localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1?\]|host\.docker\.internal|(?:your|my)[\w-]+|host(?:name)?|server)"
    rf"|[A-Z][A-Z_]+|{_PLACEHOLDER}"
)
_LOCAL_URL = re.compile(rf"(?:https?://)?(?:{_HOST})(?::(?:\w+|{_PLACEHOLDER}))?/+([^#]*)(?:#.*)?")
# Our client writes these itself, or they are the author's credentials.
_DROPPED_HEADER = re.compile(r"host|cookie|content-.*|.*(?:authorization|encoding|key|token).*", re.IGNORECASE)
_ELIDED_IMAGE = re.compile(r"data:image/\w+;base64,(?:\0[^\0]*\0|<[^<>]*>|[\w+/]*\.\.\.)")


class UnusableError(Exception):
    """The command is meant for the server, but cannot be sent. The message completes "It is left out, because"."""


def to_request(command: Command, read_file: ReadFile) -> Request | None:
    """Returns the request, or None if the command is for another host. Its `files` are as the command names them."""
    options = list(_options(command.words[1:]))
    url = next(filter(None, (_LOCAL_URL.fullmatch(value) for name, value in options if name == "url")), None)
    if url is None:
        return None
    if not command.is_whole:
        raise UnusableError("a quote or a here-document in it is never closed")
    if unknown := re.search(_PLACEHOLDER, url[1].partition("?")[0]) or GAP.search(url[1]):
        raise UnusableError(f"its path needs a value for {unknown[0].strip(chr(0))}")

    def read(path: str) -> str:
        text = command.stdin if path in ("-", "/dev/stdin") else read_file(path)
        if text is None:
            raise UnusableError("its input is not given" if path == "-" else missing_file(path))
        return text

    given, endpoint = dict(options), f"/{url[1]}"
    data = list(_data(options, read))
    query = [_encoded(value, read) for name, value in options if name == "url-query"]
    if "get" in given:
        query, data = [*query, *data], []
    if query:
        endpoint += ("&" if "?" in endpoint else "?") + _without_gaps("&".join(query))
    headers = {name.strip(): text.strip() for name, _, text in (v.partition(":") for n, v in options if n == "header")}
    is_json = "json" in given or any(k.lower() == "content-type" and "json" in v for k, v in headers.items())
    body = _data_body(("" if "json" in given else "&").join(data), is_json) if data else _form_body(options, read)
    implied = "HEAD" if "head" in given else "PUT" if "upload-file" in given else "POST" if body else "GET"
    kept = {k: v for k, v in headers.items() if v and not (_DROPPED_HEADER.fullmatch(k) or GAP.search(k + v))}
    try:
        return Request(endpoint, given.get("request", implied).upper(), headers=kept, **body)
    except ValueError as error:
        raise UnusableError(GAP.sub(r"\1", str(error))) from error


def missing_file(path: str) -> str:
    return f"the repository has no file {path.replace(chr(0), '')}"


def _options(arguments: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each option by its long name, with its value. An argument that is no option is a `url`."""
    words = iter(arguments)
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            yield name, next(words, "") if _LONG_WITH_VALUE.fullmatch(name) and not equals else value
        elif word.startswith("-"):
            for place, letter in enumerate(word[1:], 2):
                has_value = letter in _SHORT_WITH_VALUE
                yield _SHORT.get(letter, letter), (word[place:] or next(words, "")) if has_value else ""
                if has_value:
                    break
        else:
            yield "url", word


def _data(options: Options, read: Callable[[str], str]) -> Iterator[str]:
    for name, value in options:
        if name == "data-urlencode":
            yield _encoded(value, read)
        elif name == "json" or name.startswith("data"):
            yield read(value[1:]) if value.startswith("@") and name != "data-raw" else value


def _encoded(argument: str, read: Callable[[str], str]) -> str:
    name, sign, value = argument.partition("=" if "=" in argument else "@")
    value = _without_gaps(read(value) if sign == "@" else value if sign else name)
    return f"{name}={quote(value)}" if name and sign else quote(value)


def _data_body(text: str, is_json: bool) -> dict[str, Any]:
    if not (is_json or text.lstrip().startswith(("{", "[", "\0"))):
        return {"form": _grouped(parse_qsl(_without_gaps(text), keep_blank_values=True))}
    image = base64.b64encode(upload(MADE_UP_IMAGE, 0, Path)[1]).decode()
    text = _ELIDED_IMAGE.sub(f"data:image/png;base64,{image}", text)
    # Which model is served is known only when the request is sent.
    text = re.sub(rf'"model"\s*:\s*"{GAP.pattern}"', '"model": null', text)
    try:
        document = json.loads(_without_gaps(text), strict=False)
    except (ValueError, RecursionError) as error:
        raise UnusableError("its body is not valid JSON") from error
    if not isinstance(document, dict):
        raise UnusableError("its body is not a JSON object")
    return {"json": {key: value for key, value in document.items() if (key, value) != ("model", None)}}


def _form_body(options: Options, read: Callable[[str], str]) -> dict[str, Any]:
    fields, files = [], []
    for option, argument in options:
        name, _, value = argument.partition("=")
        if option not in ("form", "form-string") or (name == "model" and GAP.fullmatch(value)):
            continue
        sign = ""
        if option == "form":
            value = re.split(r";\s*(?:type|filename|headers|encoder)=", value)[0]
            sign, value = (value[0], value[1:]) if re.match(r"@|<(?!.*>)", value) else ("", value)
            if quoted := re.fullmatch(r'(?s)"(.*)"', value):
                value = re.sub(r'\\(["\\])', r"\1", quoted[1])
        if sign == "@":
            files.append((_without_gaps(name), value))
        else:
            fields.append((_without_gaps(name), _without_gaps(read(value) if sign else value)))
    by_name = {name: tuple(path) if isinstance(path, list) else path for name, path in _grouped(files).items()}
    return {"form": _grouped(fields), "files": by_name, "multipart": True} if fields or files else {}


def _grouped(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Returns the value of each name, or the list of them if the name repeats."""
    values = {name: [value for other, value in pairs if other == name] for name, _ in pairs}
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _without_gaps(text: str) -> str:
    if gap := GAP.search(text):
        raise UnusableError(f"it needs a value for {gap[1]}")
    return text
