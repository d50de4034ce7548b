"""The `junit` kind, with Node's real runner, and with results files that a shell command copies into place."""

import json

import pytest

from support.programs import program

pytestmark = pytest.mark.slow

NODE = "node --test --test-reporter=junit --test-reporter-destination=junit.xml"
PASSING = '<testsuite><testcase classname="A" name="a"/></testsuite>\n'


def check(run=NODE, results="junit.xml", more=""):
    return f'[check.web]\nkind = "junit"\nrun = {json.dumps(run)}\nresults = "{results}"\n{more}'


def lib(value, comment=""):
    return {"lib.js": f"exports.value = {value};{comment}\n"}


def suite(**conditions):
    program("node")
    lines = ["const {test} = require('node:test'), assert = require('assert'), {value} = require('../lib');"]
    lines += [f"test('{name}', () => assert.equal({condition}));" for name, condition in conditions.items()]
    return {"test/lib.test.js": "\n".join(lines) + "\n"}


def failing(*messages):
    cases = "".join(f'<testcase classname="A" name="b"><failure message="{text}"/></testcase>' for text in messages)
    return PASSING.replace("</testsuite>", f'{cases}<testcase classname="A" name="b"/></testsuite>')


def test_each_test_has_a_verdict_and_a_regression_has_its_cause(repo):
    tests = suite(sound="1, 1", old="1, 2", broken="value, 1", worse="value, 9", excused="value, 1")
    base = repo.commit("Base", lib(1) | tests)
    repo.commit("Harmless (#1)", lib(1, " // one"))
    repo.commit("Break it (#2)", lib(2))
    repo.commit("Harmless (#3)", lib(2, " // two"))
    repo.write({"backport.toml": check(more='quarantine = ["excused"]')})

    result = repo.validate("--base", base, expect=1)

    regressed = {"broken": "regressed", "excused": "regressed"}
    assert result.verdicts("web") == {"sound": "passed", "old": "preexisting", "worse": "failed", **regressed}
    assert [cause["pr"] for cause in result.findings("web")["broken"]["caused_by"]] == [2]
    assert result.findings("web")["excused"]["quarantined"]


def test_a_sound_fix_is_proved_and_has_no_warning(repo):
    result = repo.compare(lib(1) | suite(old="1, 1"), lib(2) | suite(old="1, 1", new="value, 2"), check(), expect=0)

    assert result.verdicts("web") == {"old": "passed", "new": "fixed"}
    assert not result.json["warnings"]
    assert not any(finding["warning"] for finding in result.json["findings"])


def test_a_removed_test_is_a_warning(repo):
    result = repo.compare(lib(1) | suite(a="1, 1", b="value, 1"), lib(2) | suite(a="1, 1"), check(), expect=0)

    assert result.findings("web")["b"]["warning"]


def test_a_failure_is_run_again(repo, tmp_path):
    mark = json.dumps(str(tmp_path / "ran"))
    once = f"(fs => fs.existsSync({mark}) ? 1 : (fs.writeFileSync({mark}, ''), 2))(require('fs'))"
    repo.commit("Base", lib(1) | suite(a="1, 1", b="value, 1"))
    repo.commit("Head", lib(once))
    repo.write({"backport.toml": check()})

    assert repo.validate("--base", "HEAD^", expect=None).findings("web")["b"]["flaky"]


def test_a_file_that_cannot_be_loaded_is_named_by_its_path(repo):
    result = repo.compare(lib(1) | suite(a="1, 1"), lib("("), check(), expect=1)

    assert result.verdicts("web")["test/lib.test.js"] == "failed"


def test_nodes_suites_keep_tests_apart_and_a_todo_is_skipped(repo):
    program("node")
    code = """\
        const {describe, it} = require('node:test');
        describe('A', () => { it('same', () => {}); });
        describe('B', () => { it('same', {todo: true}, () => { throw new Error('later'); }); });
    """
    findings = repo.compare(lib(1) | {"a.test.js": code}, lib(2), check(), expect=0).findings("web")

    assert {id: finding["verdict"] for id, finding in findings.items()} == {"A::same": "passed", "B::same": "skipped"}


@pytest.mark.parametrize(
    ("base", "head", "verdict", "code"),
    [
        ("true", "true", "not-run", 4),  # The committed file is all that there is.
        ("cp good.xml junit.xml", "true", "regressed", 1),
        ("cp good.xml junit.xml", "echo compile error; exit 2", "regressed", 1),
        ("cp good.xml junit.xml", "cp good.xml junit.xml; exit 1", "regressed", 1),
        ("cp good.xml junit.xml", ": > junit.xml", "regressed", 1),
        ("exit 2", "exit 2", "not-run", 4),
        ("cp good.xml junit.xml", "echo '<testsuites/>' > junit.xml", "not-run", 4),
    ],
)
def test_a_run_without_results_that_explain_it_does_not_pass(repo, base, head, verdict, code):
    files = {"junit.xml": PASSING, "good.xml": PASSING, "run.sh": f"{base}\n"}

    result = repo.compare(files, {"run.sh": f"# head\n{head}\n"}, check("sh run.sh"), expect=code)

    assert result.verdicts("web")["(run)"] == verdict


def test_results_of_an_earlier_check_do_not_count(repo):
    first = '[check.first]\nkind = "command"\nrun = "mkdir -p out && cp good.xml out/a.xml"\n'
    files = {".gitignore": "out/\n", "good.xml": PASSING}

    result = repo.compare(files, lib(1), first + check("true", "out/*.xml"), expect=4)

    assert result.verdicts("web") == {"(run)": "not-run"}


def test_a_repeated_id_keeps_every_failure(repo):
    config = check("cp made.xml junit.xml; exit 1")

    result = repo.compare({"made.xml": failing("old")}, {"made.xml": failing("old", "new")}, config, expect=1)

    assert result.verdicts("web") == {"a": "passed", "b": "failed"}


def test_one_shard_runs_it(repo, tmp_path):
    repo.commit("Base", lib(1) | suite(a="1, 1"))
    repo.commit("Head", lib(2) | suite(a="1, 1", b="value, 2"))
    repo.write({"backport.toml": check()})
    bundles = [tmp_path / f"{number}.zip" for number in (1, 2)]
    parts = [
        repo.validate("--base", "HEAD^", "--shard", f"{number}/2", "--export", bundle, expect=None)
        for number, bundle in enumerate(bundles, 1)
    ]

    assert "a" not in parts[1].verdicts("web")
    assert repo.backport("merge", bundles[1], "--json").verdicts("web")["(shard 1/2)"] == "not-run"
    assert repo.backport("merge", *bundles, "--json", expect=0).verdicts("web") == {"a": "passed", "b": "fixed"}


def test_results_outside_the_project_are_refused(repo):
    repo.commit("Head", {"backport.toml": check(results="../junit.xml")})

    assert "must name files in the project" in repo.backport("validate", "--base", "HEAD^", expect=2).err


def test_a_loosened_test_is_a_warning(repo):
    result = repo.compare(lib(1) | suite(exact="value, 1"), lib(2) | suite(exact="value, value"), check(), expect=0)

    (warning,) = [finding for finding in result.findings("web").values() if finding["warning"]]
    assert "base's version of exact fails on head" in warning["detail"]
    assert [file["path"] for file in result.json["coverage"][0]["files"]] == ["lib.js"]
