"""The user's settings and kind of clone change no result, and what a run cannot see is said."""

import shutil

import pytest

from support.repo import RELEASE
from support.suites import APP, NO_COVERAGE, NO_STATIC, command

pytestmark = pytest.mark.slow


def test_git_settings_hooks_and_language_change_no_result(repo, tmp_path, monkeypatch):
    checks = command("script", "sh check.sh") + command("rewrites", "cp check.sh old.txt")
    checks += command("english", "test $LANGUAGE = C && test $LC_TIME = de_DE.UTF-8")
    repo.commit("Base", {"check.sh": "if true\nthen exit 0\nfi\n", "old.txt": "if true\nthen exit 0\nfi\n"})
    repo.commit("Head", {"check.sh": "if true\nthen exit 1\nfi\n"})
    repo.write({"backport.toml": checks})
    (tmp_path / "attributes").write_text("* text eol=crlf\n")
    settings = {"autocrlf": "true", "ignoreStat": "true", "attributesFile": str(tmp_path / "attributes")}
    for key, value in settings.items():
        repo.git("config", "--global", f"core.{key}", value)
    for key, value in {"color.ui": "always", "diff.noprefix": "true", "diff.external": "false"}.items():
        repo.git("config", "--global", key, value)
    repo.hook("post-checkout", "echo 'exit 0' > check.sh; exit 1")
    for name in ("LANGUAGE", "LC_TIME"):
        monkeypatch.setenv(name, "de_DE.UTF-8")

    findings = repo.validate("--base", "HEAD^", expect=1).json["findings"]

    assert [each["verdict"] for each in findings if each["check"] not in ("static", "compatibility")] == [
        "regressed",
        "regressed",
        "passed",
    ]
    assert {each["verdict"] for each in findings if each["check"] == "static"} == {"passed"}


@pytest.mark.parametrize("options", [["--depth=1", "--no-single-branch"], ["--filter=blob:none"], ["--sparse"]])
def test_a_shallow_partial_or_sparse_clone(repo, options):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit("Base", APP | {"checks/it.sh": "grep 1 app/core.py\n"})
    repo.git("branch", "--force", RELEASE)
    repo.commit("Configure (#1)", {"backport.toml": 'files = ["checks/"]\n' + command("it", "sh checks/it.sh")})
    repo.commit("Break (#2)", {"app/core.py": "VALUE = 2\n"})
    clone = repo.clone("my clöne 测试", *options)

    result = clone.validate("--base", f"origin/{RELEASE}", expect=1)

    finding = result.findings("it")["it"]
    assert finding["verdict"] == "regressed"
    assert ["backport.toml" in warning for warning in result.json["warnings"]] == [True]  # The series adds that.
    assert [each["pr"] for each in finding["caused_by"]] == ([] if "--depth=1" in options else [2])


def test_a_partial_clone_without_its_remote_gets_gits_reason(repo):
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.commit("Head", {"limits.py": "RETRIES = 2\n"})
    clone = repo.clone("clone", "--filter=blob:none")
    shutil.rmtree(repo.path)

    assert "promisor remote" in clone.backport("validate", "--base", "HEAD^", expect=5).err


def test_files_that_the_run_does_not_see_are_a_warning(repo):
    repo.commit("Head", APP)
    config = 'files = ["checks/"]\n' + NO_COVERAGE + NO_STATIC + command("it", "true")
    repo.write({"backport.toml": config, "checks/it.py": "", "report.html": "", "out/cpu.zip": "", "app/.x.swp": ""})
    assert repo.validate("--base", "HEAD^", expect=0).json["warnings"] == []

    repo.write({"app/data.json": "{}", "app/core.py": "", "tests/test_new.py": "", "conftest.py": ""})
    (warning,) = repo.validate("--base", "HEAD^", expect=0).json["warnings"]

    assert warning == "The run did not see uncommitted changes to 4 files, such as app/core.py."
    assert repo.backport("report").out.startswith("⚠️ **Passed with 1 warning**")


def test_lfs_pointers_are_a_warning(repo):
    head = {"data/.gitattributes": "*.bin filter=lfs\n", "data/a.bin": "pointer\n"}

    (warning,) = repo.compare({}, head, NO_STATIC + command("it", "true"), expect=0).json["warnings"]

    assert warning.startswith("git-lfs is not set up")


def test_output_that_is_not_utf8_or_has_no_end_of_line(repo):
    script = r"test ! -e new || { printf 'caf\351 \0 \033[31mred\n'; head -c 3000 /dev/zero | tr '\0' x; exit 1; }"

    result = repo.compare({}, {"new": "\n"}, NO_STATIC + command("it", script), expect=1)

    assert result.findings("it")["it"]["output"].startswith("caf\ufffd \0 red\n")
    for form in ("markdown", "html", "junit"):
        assert "\0" not in repo.backport("report", "--format", form, expect=0).out
