import subprocess
import sys

import pytest

from backport_evidence.storage.junit_reader import read_junit

LAUGHS = '<!DOCTYPE a [<!ENTITY b "bbbb"><!ENTITY c "&b;&b;">]><testsuite><testcase name="&c;"/></testsuite>'
TESTS = """
import os, pytest
def test_good(): pass
def test_bad(): raise ValueError("@octocat | " + os.environ["MY_TOKEN"])
@pytest.mark.skip(reason="no GPU")
def test_gpu(): pass
"""


@pytest.mark.parametrize(
    ("inside", "results"),
    [
        (
            '<testsuite><testcase classname="A" name="b"><error/></testcase></testsuite>',
            [("A::b", "failed")],
        ),
        ('<testcase name="retried"><flakyFailure/><system-out>error</system-out></testcase>', [("retried", "passed")]),
        ('<testcase name="gtest" status="notrun"/>', [("gtest", "skipped")]),
        ('<testcase name="ctest" status="fail"/>', [("ctest", "failed")]),
        ('<testcase name="both"><skipped/><failure/></testcase>', [("both", "failed")]),
        ('<testsuite name="broken"><error message="Cannot load"/></testsuite>', [("broken", "failed")]),
        ('<testsuite errors="10"/>', [("(suite)", "failed")]),
        ("<testsuite>" * 5000 + '<testcase name="deep"/>' + "</testsuite>" * 5000, [("deep", "passed")]),
    ],
    ids=range(8),
)
def test_the_dialects_of_junit(inside, results):
    content = f'<?xml version="1.0" encoding="UTF-16"?><testsuites>{inside}</testsuites>'.encode("utf-16")

    assert [(each.id, each.outcome) for each in read_junit(content)] == results


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("UTF-8", "utf-8-sig"), ("utf-16", "utf-8"), ("Shift_JIS", "shift_jis"), ("UTF-16", "utf-16")],
)
def test_junit_in_any_encoding_and_with_raw_output(declared, encoding):
    case = '<testcase name="試験"><failure message="&#27;[31mred&#x1B;[0m&#10;\x00x&#8;&#33;"/><system-out>\x1b[1m'
    text = f'<?xml version="1.0" encoding="{declared}"?><testsuite>{case}</system-out></testcase></testsuite>'

    (result,) = read_junit(text.encode(encoding).replace(b"<system-out>", b"<system-out>\xff"))

    assert (result.id, result.outcome, result.detail) == ("試験", "failed", "red\nx!")


def test_imported_results_are_tied_to_their_commit_and_never_judged(project, github, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "a-secret-of-that-job")
    (tmp_path / "test_it.py").write_text(TESTS)
    subprocess.run(
        [sys.executable, "-m", "pytest", "test_it.py", "--junitxml=r.xml"], cwd=tmp_path, capture_output=True
    )
    project.pick(1)
    for text, message in ((LAUGHS, "DOCTYPE"), ("<html/>", "does not start with"), ("<testsuite>", "no element found")):
        project.write({"bad.xml": text})
        assert message in project.backport("attach", tmp_path / "r.xml", "bad.xml", expect=2).err
    assert "does not have" in project.backport("attach", "--checks", expect=2).err
    assert project.backport("report", "--json").json["imported"] == []

    for _ in range(2):
        project.backport("attach", tmp_path / "r.xml", "--name", "H100", expect=0)
    monkeypatch.delenv("MY_TOKEN")
    project.configure("import-checks = true")
    project.backport("publish", expect=0)
    run = {"status": "COMPLETED", "conclusion": "SUCCESS", "detailsUrl": None}
    github.check_runs[project.head] = [run | {"name": f"job {number}"} for number in range(100)]
    github.check_runs[project.head].append(run | {"name": "slow", "status": "IN_PROGRESS", "conclusion": None})
    github.statuses[project.head].append(
        {"context": "buildkite", "state": "error", "target_url": "https://ci.test/b/7"}
    )
    project.backport("publish", expect=0)

    body, report = github.comments[0]["body"], project.backport("report", "--json").json
    assert (report["verdict"], github.status(project.head)) == ("not-run", "pending")
    listed = [(each["source"], each["commit"], len(each["results"])) for each in report["imported"]]
    assert listed == [("GitHub checks", project.head, 102), ("H100", project.head, 3)]
    for words in (
        "Other CI reports 2 failures",
        f"| `H100` | {project.head[:8]} | 1 failed, 1 passed, 1 skipped |",
        "| failed | `H100` | `test_it::test_bad` | `ValueError: @octocat \\| [redacted]` |",
        "| failed | `GitHub checks` | `buildkite` | <https://ci.test/b/7> |",
        "| pending | `GitHub checks` | `slow` | `in progress` |",
    ):
        assert words in body

    project.commit("More", {"b.py": "B = 1\n"})
    assert project.backport("report", "--json").json["imported"] == []
