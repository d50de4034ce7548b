from xml.etree import ElementTree

import pytest

from support.repo import RELEASE
from support.suites import NO_COVERAGE

pytestmark = pytest.mark.slow

CONFIG = NO_COVERAGE + '[check.one]\nkind = "command"\nrun = "true"\n[check.two]\nkind = "command"\nrun = "{}"\n'


@pytest.fixture
def picked(diverged):
    diverged.pick(1)
    diverged.write({"backport.toml": CONFIG.format("true")})
    return diverged


def headline(repo):
    return repo.backport("report", expect=0).out.splitlines()[0]


def test_before_any_run(picked):
    assert headline(picked) == "⚠️ **Not validated**: no check has run. Run `backport validate`."
    assert picked.backport("report", "--format", "json").json["verdict"] == "not-run"
    assert picked.status().json["evidence"] is None


def test_an_unfinished_series_is_not_validated(diverged):
    diverged.pick(1, 2, expect=3)

    assert "picks left" in diverged.backport("validate", expect=2).err
    assert "**Unfinished**" in headline(diverged)


def test_the_public_json(picked):
    document = picked.backport("validate", "--json", expect=0).json

    assert document == picked.backport("report", "--format", "json").json
    assert [document[key] for key in ("schema", "base", "head", "verdict", "stale")] == [
        *(1, picked.git("rev-parse", RELEASE), picked.head, "passed", False)
    ]
    assert {"check", "id", "verdict", "platform", "detail", "caused_by"} <= set(document["findings"][0])


def test_only_cannot_turn_the_evidence_green_but_runs_add_up(picked):
    picked.backport("validate", "--only", "one", expect=0)
    assert headline(picked) == (
        "⚠️ **Incomplete**: 1 not-run in `static`; 1 not-run in `two`; 1 not-run in `compatibility`. "
        "Nothing failed, but this is not a pass."
    )

    picked.backport("validate", "--only", "two", "--only", "static", expect=0)  # `compatibility` runs with the first.
    assert headline(picked) == "✅ **Passed**: nothing regressed in 4 checks; diff coverage is off."


def test_only_keeps_another_checks_failure(picked):
    picked.write({"backport.toml": CONFIG.format("test ! -e a.py")})
    picked.backport("validate", expect=1)

    picked.backport("validate", "--only", "one", expect=0)

    assert headline(picked) == "❌ **Do not merge**: 1 regressed in `two`. Look at #1."


@pytest.mark.parametrize("change", ["settings", "head"])
def test_a_result_of_other_settings_or_another_head_is_not_carried(picked, change):
    picked.backport("validate", expect=0)
    if change == "settings":
        picked.write({"backport.toml": CONFIG.format("false")})
    else:
        picked.commit("More", {"b.py": "B = 1\n"})

    picked.backport("validate", "--only", "one", "--only", "static", expect=0)

    assert picked.backport("report", "--json").verdicts("two") == {"two": "not-run"}


@pytest.mark.parametrize(("branch", "reason"), [(None, "head moved from"), (RELEASE, "the release moved from")])
def test_evidence_goes_stale(picked, branch, reason):
    picked.backport("validate", expect=0)
    assert picked.status().json["evidence"] == {"verdict": "passed", "head": picked.head, "stale": False}

    picked.commit("Moves on", {"z.py": "Z = 1\n"}, on=branch)

    assert headline(picked).startswith(f"⚠️ **Stale**: {reason}")
    assert picked.status().json["evidence"]["stale"]
    assert picked.backport("report", "--json").json["stale"]
    assert ElementTree.fromstring(picked.backport("report", "--format", "junit").out).find(".//error") is not None

    picked.git("rebase", RELEASE)
    picked.backport("validate", expect=0)
    assert headline(picked).startswith("✅")


def test_a_comparison_of_other_commits_is_not_the_backports_evidence(picked):
    picked.backport("validate", "--base", "main^", "--head", "main", expect=0)

    assert picked.backport("report", "--json").json["head"] == picked.git("rev-parse", "main")
    assert picked.status().json["evidence"] is None

    picked.commit("Moves on", {"z.py": "Z = 1\n"}, on="main")
    assert "**Stale**" in headline(picked)


def test_uncommitted_changes_are_not_passed_over(picked):
    picked.write({"a.py": "A = 2\n"})

    picked.backport("validate", expect=0)

    assert "Passed with 1 warning" in headline(picked)
    assert "did not see uncommitted changes to 1 file" in picked.backport("report").out


def test_notes_outlive_runs_and_can_be_removed(picked):
    note_id = picked.backport("note", "Checked on an H100.", expect=0).out.split()[2].rstrip(".")
    picked.commit("More", {"b.py": "B = 1\n"})
    picked.backport("validate", expect=0)
    assert "> Checked on an H100." in picked.backport("report").out

    picked.backport("note", "--remove", note_id, expect=0)
    assert "H100" not in picked.backport("report").out
    picked.backport("note", " ", expect=2)
    picked.backport("note", "--remove", note_id, expect=2)


def test_junit_and_output(picked, tmp_path):
    picked.write({"backport.toml": CONFIG.format("printf '\\\\001<&'; test ! -e a.py")})
    picked.backport("validate", expect=1)

    picked.backport("report", "--format", "junit", "--output", tmp_path / "junit.xml", expect=0)

    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [(suite.get("name"), suite.get("failures")) for suite in suites] == [
        ("static", "0"),
        ("one", "0"),
        ("two", "1"),
        ("compatibility", "0"),
    ]
    assert "cannot be written" in picked.backport("report", "-o", tmp_path / "no/such/file", expect=2).err


@pytest.mark.parametrize("form", ["markdown", "json", "junit"])
def test_reports_hold_no_secret_and_no_local_path(picked, monkeypatch, tmp_path, form):
    script = f"echo $HF_TOKEN $API_KEY ghp_{'a' * 36} $PWD/a.py $HOME/cache {tmp_path}/model; test ! -e a.py"
    picked.write({"backport.toml": 'env = { API_KEY = "configured-secret" }\n' + CONFIG.format(script)})
    with monkeypatch.context() as patch:
        patch.setenv("HF_TOKEN", "inherited-secret")
        picked.backport("validate", expect=1)
    picked.backport("note", f"See {picked.path}/a.py and https://me:hunter2@example.test/x")

    report = picked.backport("report", "--format", form).out

    assert "[redacted] [redacted] [redacted] a.py ~/cache " in report
    for private in ("-secret", "ghp_", "hunter2", str(tmp_path), "backport-sides"):
        assert private not in report


@pytest.mark.parametrize(
    ("head", "instead"), [("main", "this backport"), ("HEAD", "this backport"), ("main", "this checkout")]
)
def test_a_report_says_when_it_is_about_other_commits(picked, head, instead):
    run = picked.backport("validate", "--base", "main^", "--head", head, "--json", expect=0).json
    if instead == "this checkout":
        picked.git("switch", RELEASE)

    about = f"{run['head'][:8]} against {run['base'][:8]}, not {instead}"
    assert headline(picked).startswith(f"⚠️ **Other commits**: this run is about {about}. Passed: ")
    assert picked.backport("report", "--json").json["stale"] is False


def test_a_note_may_start_with_a_dash(picked):
    picked.backport("note", "- checked by hand", expect=0)

    assert [note["text"] for note in picked.backport("report", "--json").json["notes"]] == ["- checked by hand"]
    picked.backport("note", "--remvoe", "x", expect=2)


def test_junit_holds_only_characters_that_xml_allows(picked):
    picked.write({"backport.toml": CONFIG.format("echo \uffff; test ! -e a.py")})
    picked.backport("validate", expect=1)

    assert (
        ElementTree.fromstring(picked.backport("report", "--format", "junit").out).findtext(".//failure") == "\\uffff"
    )
