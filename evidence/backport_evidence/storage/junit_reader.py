"""Reads JUnit XML from any runner. The file is not trusted."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from backport_evidence.model.external_results import ExternalResult
from backport_evidence.storage.redaction import strip_colour

_LONGEST_TEXT = 2000
# Runners copy a test's output, with its colours, into the file, although XML forbids that.
_ESCAPE = re.compile(r"&#(?:x0*1b|0*27);", re.IGNORECASE)
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?!(?:x0*[9ad]|0*(?:9|10|13));)(?:x0*1?[\da-f]|0*[12]?\d|0*3[01]);", re.I
)
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")


def read_junit(content: bytes) -> tuple[ExternalResult, ...]:
    """Returns a result for each test case. Raises ValueError if the content is not JUnit XML."""
    root = _parse(_decode(content))
    if root.tag not in ("testsuites", "testsuite"):
        raise ValueError("it does not start with <testsuites> or <testsuite>")
    return tuple(_results(root))


def _decode(content: bytes) -> str:
    declared = _ENCODING.match(content)
    # Text in which the declaration can be read as ASCII is not UTF-16, whatever .NET declares.
    encoding = declared[1].decode() if declared and not declared[1].lower().startswith(b"utf") else "utf-8-sig"
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else encoding, "replace")
    except LookupError as error:
        raise ValueError(str(error)) from error
    return _CONTROL.sub("", strip_colour(_ESCAPE.sub("\x1b", text))).lstrip()


def _parse(text: str) -> Element:
    def refuse_doctype(*_: object) -> None:
        # Entities and default attributes can blow a small file up, and no runner writes them.
        raise ValueError("it has a DOCTYPE with declarations of its own")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse_doctype
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.buffer_text = True
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from error
    return builder.close()


def _results(root: Element) -> Iterator[ExternalResult]:
    failures = 0
    for element in root.iter():
        # A suite that could not start has an error of its own, and no test case.
        if element.tag == "testcase" or (element.tag.startswith("testsuite") and _failure_of(element) is not None):
            result = _result(element)
            failures += result.outcome == "failed"
            yield result
    suites = (root, *root.iter("testsuite"))
    if not failures and any(suite.get(key, "").strip("0. ") for suite in suites for key in ("failures", "errors")):
        yield ExternalResult("(suite)", "failed", "It counts failures, but lists none.")


def _result(case: Element) -> ExternalResult:
    name = "::".join(filter(None, (case.get("classname"), case.get("name")))) or "(unnamed)"
    # GoogleTest and CTest use attributes.
    words = {case.get(key, "").lower() for key in ("status", "result")}
    problem, skipped = _failure_of(case), case.find("skipped")
    if problem is not None or words & {"fail", "failed", "failure", "error"}:
        return ExternalResult(name, "failed", _message(problem))
    if skipped is not None or words & {"notrun", "disabled", "skipped", "suppressed"}:
        return ExternalResult(name, "skipped", _message(skipped))
    return ExternalResult(name, "passed")


def _failure_of(element: Element) -> Element | None:
    return next((child for child in element if child.tag in ("failure", "error")), None)


def _message(element: Element | None) -> str:
    """Returns the element's message, cut at the end of a line: a secret that is cut in two would escape redaction."""
    text = "" if element is None else (element.get("message") or element.text or "").strip()
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT].rpartition("\n")[0] or "(too long to keep)"
