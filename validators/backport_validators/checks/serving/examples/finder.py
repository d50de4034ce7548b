"""Finds the project's own examples: the curl commands in its PRs' descriptions and in its docs."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from posixpath import dirname, join, normpath
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from msgspec.structs import replace

from backport_evidence.text import printable, shorten
from backport_validators.checks.serving.examples.curl import MADE_UP_IMAGE, UnusableError, missing_file, to_request
from backport_validators.checks.serving.examples.shell_text import ShellText
from backport_validators.services.messages import Request
from backport_validators.system.git_trees import Tree

_PAGE = re.compile(r"(?i).*\.(?:md|mdx|markdown|rst)|(?:.*/)?readme(?:\.txt)?")
_SCRIPT = re.compile(r"(?i)(?:.*[/_-])?(?:example|doc|demo|sample|recipe|tutorial)s?(?:[/_-].*)?\.(?:ba)?sh")
_VENDORED = re.compile(r"(?:^|/)(?:third[_-]?party|3rdparty|vendor|node_modules)/")
_ADMINISTRATIVE = re.compile(
    r"(?<![a-z])(?:admin|shutdown|restart|kill|stop|exit|quit|sleep|wake(?:up)?|pause|resume|abort|cancel|reset|flush"
    r"|clear|delete|release|(?:un|re|off)?load|profil(?:e|er|ing)|update|weights|scale|rpc|pull)(?![a-z])"
)
_URL = re.compile(r"(?i)\b[a-z][a-z0-9+]{0,15}://[^\s\"']*|\bfile:/[^\s\"']*")
_OUTSIDE_PATH = re.compile(r"(?:/|~\w*/|[A-Za-z]:\\)[\w.].*|(?:\S*/)?\.\.(?:/.*)?")
_PROSE_FIELDS = ("prompt", "negative_prompt", "content", "text", "stop")  # These may begin with a slash.
_IMAGE = re.compile(r"(?i)\.(?:png|jpe?g|webp|bmp)$|(?:image|img|mask)[^./]*$")
_LFS_POINTER = b"version https://git-lfs"


class Example(NamedTuple):
    name: str  # "#2780: POST /v1/videos" or "docs/api.md:41"
    request: Request
    files: dict[str, bytes]  # the content of each repository path in `request.files`


def find_examples(tree: Tree, texts: Mapping[str, str], changed: Collection[str]) -> tuple[list[Example], list[str]]:
    """Returns the examples, and a sentence for each that is left out.

    Those of `texts`, the PRs' descriptions by label, come first, and then those of the `changed` docs.
    """
    docs = [path for path in tree.grep(["curl"]) if _PAGE.fullmatch(path) or _SCRIPT.fullmatch(path)]
    pages = tree.read(sorted((p for p in docs if not _VENDORED.search(p)), key=lambda path: path not in changed))
    sources = [(label, text, False) for label, text in texts.items()]
    sources += [(path, content.decode("utf-8-sig", "replace"), True) for path, content in pages.items()]
    examples: list[Example] = []
    left_out: list[str] = []
    for label, text, is_file in sources:
        names = Counter[str]()
        for line, found in _Source(tree, label if is_file else "").requests(text):
            if isinstance(found, UnusableError):
                place = f"{label}:{line}" if is_file else f"{label}, line {line},"
                left_out.append(printable(f"The example at {place} is left out, because {shorten(str(found), 200)}."))
            elif all(found.request != example.request for example in examples):
                route = f"{found.request.method} {found.request.endpoint.partition('?')[0]}"
                name = f"{label}:{line}" if is_file else f"{label}: {route}"
                names[name] += 1
                examples.append(found._replace(name=name if names[name] == 1 else f"{name} ({names[name]})"))
    return examples, left_out


class _Source:
    """A file of the repository, or with no `path` a description. It can name only files that the tree has."""

    def __init__(self, tree: Tree, path: str) -> None:
        self._tree = tree
        self._path = path

    def requests(self, text: str) -> Iterator[tuple[int, Example | UnusableError]]:
        """Yields each command's line, with its example, which has no name yet, or the reason why there is none."""
        text = text.replace("\r\n", "\n")
        if not self._path.endswith("sh"):
            text = re.sub(r"(?m)^[ \t]*(?:> )+", "", text)  # a quotation, or the prompt of a continued line
        shell = ShellText(text, self._text_of)
        for command in shell.curl_commands():
            try:
                if request := to_request(command, shell.file):
                    yield command.line, self._with_files(_harmless(request))
            except UnusableError as error:
                yield command.line, error

    def _with_files(self, request: Request) -> Example:
        contents: dict[str, bytes] = {}

        def source(field: str, named: str) -> str:
            if found := self._find(named):
                contents[found[0]] = found[1]
                return found[0]
            if _IMAGE.search(named) or ("." not in named and _IMAGE.search(field)):
                return MADE_UP_IMAGE
            raise UnusableError(missing_file(named))

        files = {
            field: source(field, named) if isinstance(named, str) else tuple(source(field, each) for each in named)
            for field, named in request.files.items()
        }
        return Example("", replace(request, files=files), contents)

    def _text_of(self, named: str) -> str | None:
        found = self._find(named)
        return found[1].decode("utf-8-sig", "replace").replace("\0", "") if found else None

    def _find(self, named: str) -> tuple[str, bytes] | None:
        """Looks for a file beside the source, and then at the top of the repository."""
        found = self._tree.read(normpath(join(folder, named)) for folder in (dirname(self._path), ""))
        return next((pair for pair in found.items() if not pair[1].startswith(_LFS_POINTER)), None)


def _harmless(request: Request) -> Request:
    """Returns the request, unless it would manage the server or make it read from elsewhere."""
    route, _, query = request.endpoint.partition("?")
    if request.method not in ("GET", "POST"):
        raise UnusableError(f"it is a {request.method}, and only GET and POST are sent")
    if _ADMINISTRATIVE.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unquote(route)).lower()):
        raise UnusableError(f"{route} looks administrative")
    if _OUTSIDE_PATH.fullmatch(str(request.fields.get("model"))):  # It is a folder of the author's.
        fields = {key: value for key, value in request.fields.items() if key != "model"}
        request = replace(request, form=fields) if request.is_form else replace(request, json=fields)
    for field, text in _strings([request.fields, *({key: value} for key, value in parse_qsl(query))]):
        if field != "$schema" and (url := _URL.search(text)):
            raise UnusableError(f"the server might fetch {url[0]}")
        if field not in _PROSE_FIELDS and _OUTSIDE_PATH.fullmatch(text):
            raise UnusableError(f"the server might read {text}, which is outside the repository")
    return request


def _strings(document: Any) -> Iterator[tuple[str, str]]:
    """Yields every string with its field's name, also from the JSON that a form's field may hold."""
    waiting = [("", document)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += ((name, item) for item in value)
        elif isinstance(value, str):
            yield name, value
