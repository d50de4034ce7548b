"""The report is read back with a real Markdown parser."""

import random
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from backport.publishing.pr_body import describe
from backport_evidence.model.backport import (
    Backport,
    Conflict,
    Difference,
    Hunk,
    HunkMatch,
    Pick,
    ReleaseOnlyCommit,
    Step,
)
from backport_evidence.model.evidence import Evidence, Note
from backport_evidence.model.external_results import OUTCOMES, ExternalResult, ExternalResults
from backport_evidence.model.run import (
    CheckResult,
    ComparedCommits,
    Environment,
    Execution,
    Finding,
    PlannedCheck,
    Run,
    Verdict,
)
from backport_evidence.model.warnings import PickWarning
from backport_evidence.reports.markdown.report import render_markdown
from backport_evidence.reports.size_limit import GITHUB_LIMIT
from backport_evidence.storage.redaction import Redactor
from support.texts import any_text

ESCAPED = 'ab\\cd"efghij'


def evidence(text, findings=1, picks=1):
    difference = Difference(text, "adapted")
    hunk = HunkMatch("adapted", (Hunk(text, 1, 1, (text,), (), text),), (Hunk(text, 1, 1, (), (text,), text),))
    conflict = Conflict(text, "content", resolution="manual", kept="edited")
    steps = (
        Step(
            f"{number:040x}",
            "picked",
            number,
            text,
            1,
            "c" * 40,
            text,
            (conflict,),
            (difference,),
            (PickWarning("other", text),),
            hunks=(hunk,),
        )
        for number in range(1, picks + 1)
    )
    backport = Backport(
        "b",
        text,
        text,
        "a" * 40,
        "b" * 40,
        tuple(Pick((step,)) for step in steps),
        (ReleaseOnlyCommit("d" * 40, text, text),),
    )
    found = tuple(
        Finding("unit", f"{text}{number}", verdict, text, text) for verdict in Verdict for number in range(findings)
    )
    result = CheckResult(
        PlannedCheck("unit", "pytest", ""), found, "cpu", 1.0, (Execution("head", text, "", 1, 1.0),), (text,)
    )
    environment = Environment("3.11", "Linux", "cpu", (text,), {text: text})
    run = Run("1", "today", ComparedCommits("a" * 40, "b" * 40, "", ""), text, environment, (), (result,), (text,))
    imported = ExternalResults(
        text, "github", "b" * 40, tuple(ExternalResult(text, each, text, text) for each in OUTCOMES)
    )
    return Evidence(backport, run, notes=(Note("id", text, "2026-01-01", text),), imported=(imported,))


def parse(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)


def skeleton(tokens):
    """The blocks, the HTML and the inline markup, apart from the paragraphs of a note."""
    blocks = [(token.type, token.content if token.type == "html_block" else "") for token in tokens]
    plain = ("text", "code_inline", "hardbreak", "softbreak")
    markup = [child.type for token in tokens for child in token.children or () if child.type not in plain]
    return [block for block in blocks if not block[0].startswith(("paragraph", "inline"))], markup


def test_any_text_stays_text():
    expected = skeleton(parse(render_markdown(evidence("x"))))
    generator = random.Random(0)
    for _ in range(150):
        text = any_text(generator)
        markdown = render_markdown(evidence(text))
        tokens = parse(markdown)
        live = " ".join(child.content for token in tokens for child in token.children or () if child.type == "text")

        assert skeleton(tokens) == expected, repr(text)
        assert not re.search(r"@|#99|GH-99|issues/99", live), repr(text)
        assert "\x1b" not in markdown.encode().decode()


def test_a_pipe_does_not_push_a_cell_out_of_its_row():
    tokens = parse(render_markdown(evidence("a | b")))

    assert "edited by hand" in [token.content for token in tokens]
    assert "a | b" in [child.content for token in tokens for child in token.children or ()]


@pytest.mark.parametrize(("findings", "picks", "lines"), [(40, 4, 200), (900, 900, 1)])
def test_over_the_limit_detail_goes_and_verdicts_stay(findings, picks, lines):
    large = evidence("word" * 20 + "\n" * 2 + "line\n" * lines, findings, picks)
    whole = render_markdown(large)

    fitted = render_markdown(large, GITHUB_LIMIT)

    assert len(fitted) <= GITHUB_LIMIT < len(whole)
    assert fitted.splitlines()[0] == whole.splitlines()[0]
    assert (
        f"{findings} regressed, {findings} failed, {findings} inconclusive, {findings} not-run, {findings} fixed"
        in fitted
    )
    assert fitted.count("<details>") == fitted.count("</details>")
    assert parse(fitted)[-2].content.startswith("_Detail was left out")
    assert len(describe(large.backport).body) <= GITHUB_LIMIT


def test_every_blocking_finding_is_named_while_the_names_fit():
    large = evidence("t", findings=250)
    result = large.run.results[0]
    wordy = tuple(Finding(each.check, each.id, each.verdict, "why " * 99, "log\n" * 99) for each in result.findings)
    run = Run(
        "1", "today", large.run.subject, "", large.run.environment, (), (CheckResult(result.check, wordy, "cpu"),)
    )

    assert render_markdown(Evidence(None, run), GITHUB_LIMIT).count("| **failed** | `unit` |") == 250


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/srv/app/pkg/a.py", line 3', 'File "pkg/a.py", line 3'),
        ("rootdir: /srv/app", "rootdir: ."),
        ("/usr/lib/python3/dist-packages/torch/a.py:1", "<env>/torch/a.py:1"),
        ("../../../usr/lib/python3.11/importlib/__init__.py:126", "<path>/__init__.py:126"),
        ("/home/someone/models/unet.bin is missing", "<path>/unet.bin is missing"),
        ("PATH=/usr/local/bin:/home/me/bin", "PATH=<path>/bin:<path>/bin"),
        ("file:///home/me/a.txt", "file://<path>/a.txt"),
        ("POST /v1/images/edits > /dev/null", "POST /v1/images/edits > /dev/null"),
        ("https://example.test/tmp/a tests/tmp/a.py", "https://example.test/tmp/a tests/tmp/a.py"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer [redacted]"),
        ("a-long-secret, but false and 4096", "[redacted], but false and 4096"),
        ("assert 'a-lon...ret' == 'a-b...c'", "assert '[redacted]...[redacted]' == 'a-b...c'"),
        (f"Got ghs_1234567_{'Ab-c' * 5}.{'d_E' * 9}.{'f' * 20}.", "Got [redacted]."),
        ("'ghp_abcdefgh...0123456789abc'", "'[redacted]'"),
        (repr(ESCAPED) + repr(repr(ESCAPED.encode())), "'[redacted]''b\\'[redacted]\\''"),
        ("cc -I/home/alice/inc -L/srv/app/lib", "cc -I<path>/inc -Llib"),
        ("sqlite:////home/alice/db", "sqlite:///<path>/db"),
        ("\x1b[31mred\x1b[0m", "red"),
    ],
)
def test_redaction(text, expected):
    variables = {
        "MY_TOKEN": "a-long-secret",
        "TOKENIZERS_PARALLELISM": "false",
        "MAX_TOKEN": "4096",
        "DB_PASS": ESCAPED,
    }

    assert Redactor(variables.items(), [Path("/srv/app")]).text(text) == expected


def test_redaction_keeps_ids_distinct():
    findings = tuple(Finding("unit", f"test[/home/{name}/x]", Verdict.PASSED) for name in "abc")
    redactor = Redactor([])

    ids = [each.id for each in redactor.deep(redactor.deep(findings))]

    assert ids == ["test[<path>/x]", "test[<path>/x] (2)", "test[<path>/x] (3)"]


def test_the_findings_table_has_its_released_headings():
    assert "| Verdict | Check | Test or file | Detail |" in render_markdown(evidence("text"))
