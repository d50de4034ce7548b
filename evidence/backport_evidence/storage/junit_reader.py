"""Reads JUnit XML from any runner. The file is not trusted."""

import re
from collections.abc import Iterator
from typing import NamedTuple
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
_NO_REASON = re.compile(r"(?:test )?(?:failed|failure|error)?\.?", re.IGNORECASE)
_NO_CLASS = ("", "test")  # Node gives every test the class "test".
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")


class Case(NamedTuple):
    """A test case, with what it takes to compare it with another run's."""

    result: ExternalResult
    full_name: str  # the result's id, with the enclosing suites where the runner gives no class
    text: str = ""  # the body of its failure

    @property
    def reason(self) -> str:
        """Its failure's message, or the body if the message says only that it failed."""
        return self.text if self.text and _NO_REASON.fullmatch(self.result.detail) else self.result.detail


def read_junit(content: bytes) -> tuple[ExternalResult, ...]:
    """Returns a result for each test case. Raises ValueError if the content is not JUnit XML."""
    return tuple(case.result for case in read_cases(content))


def read_cases(content: bytes) -> list[Case]:
    """Returns the test cases in order. Raises ValueError if the content is not JUnit XML."""
    root = _parse(_decode(content))
    if root.tag not in ("testsuites", "testsuite"):
        raise ValueError("it does not start with <testsuites> or <testsuite>")
    return list(_cases(root))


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


def _cases(root: Element) -> Iterator[Case]:
    failures = 0
    waiting = [(root, "")]
    while waiting:
        element, suite = waiting.pop()
        name = element.get("name", "")
        inner = f"{suite}{name}::"[:_LONGEST_TEXT] if element.tag == "testsuite" and name else suite
        waiting += [(child, inner) for child in reversed(element)]
        # A suite that could not start has an error of its own, and no test case.
        if element.tag == "testcase" or (element.tag.startswith("testsuite") and _failure_of(element) is not None):
            result = _result(element)
            owner = element.get("classname", "")
            full_name = suite + name if name and owner in _NO_CLASS else result.id
            if owner == name != "":  # jest-junit gives both the test's whole title.
                full_name = name.strip()
            problem = _failure_of(element)
            failures += result.outcome == "failed" or problem is not None
            yield Case(result, full_name, "" if problem is None else _shortened(problem.text or ""))
    suites = (root, *root.iter("testsuite"))
    if not failures and any(suite.get(key, "").strip("0. ") for suite in suites for key in ("failures", "errors")):
        yield Case(ExternalResult("(suite)", "failed", "It counts failures, but lists none."), "(suite)")


def _result(case: Element) -> ExternalResult:
    name = "::".join(filter(None, (case.get("classname"), case.get("name")))) or "(unnamed)"
    # GoogleTest and CTest use attributes.
    words = {case.get(key, "").lower() for key in ("status", "result")}
    problem, skipped = _failure_of(case), case.find("skipped")
    if skipped is not None and skipped.get("type") == "todo":  # Node runs such a test, and expects it to fail.
        return ExternalResult(name, "skipped", "It is marked as todo.")
    if problem is not None or words & {"fail", "failed", "failure", "error"}:
        return ExternalResult(name, "failed", _message(problem))
    if skipped is not None or words & {"notrun", "disabled", "skipped", "suppressed"}:
        return ExternalResult(name, "skipped", _message(skipped))
    return ExternalResult(name, "passed")


def _failure_of(element: Element) -> Element | None:
    return next((child for child in element if child.tag in ("failure", "error")), None)


def _message(element: Element | None) -> str:
    return "" if element is None else _shortened(element.get("message") or element.text or "")


def _shortened(text: str) -> str:
    """Cuts a long text at the end of a line: a secret that is cut in two would escape redaction."""
    text = text.strip()
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT].rpartition("\n")[0] or "(too long to keep)"
