"""`validate --install`, and a check's own `python` and `requirements`, with real installers."""

import io
import json
import shutil

import pytest

from backport.git.repository import Repository
from backport.validating.prepare import describe_validation
from backport_evidence.storage.bundle import Bundle
from backport_validators.distributed.ray_task import make_task, run_task

pytestmark = pytest.mark.slow
BASE = ("--base", "HEAD^")
SERVER = """
    import http.server, os, lib
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if lib.VERSION == "2.0" else 500)
            self.end_headers()
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def command(run, name="u", more=""):
    return f"[check.{name}]\nkind = 'command'\nrun = '''{run}'''\n{more}\n"


def remarks(repo, check="u"):
    latest = max((repo.path / ".git/backport/runs").iterdir(), key=lambda folder: int(folder.name))
    results = json.loads((latest / "run.json").read_text())["results"]
    return [remark for result in results if result["check"]["name"] == check for remark in result["remarks"]]


@pytest.fixture
def bumped(repo, environment, index):
    environment.install("lib", "1.0")
    index.wheel("lib", "2.0")
    repo.commit("Pin", {"requirements.txt": "lib==1.0"})
    repo.commit("Bump", {"requirements.txt": "lib==2.0"})
    return repo


def test_a_bump_is_not_run_until_it_is_installed(bumped, environment, index):
    environment.install("torch", "1.0+cpu")
    index.wheel("lib", "2.0", "torch>=1", "new", "absent; extra == 'more'")
    index.wheel("torch", "2.0")
    index.wheel("new", "1.0", files={"new.pth": "import os; os.environ['PTH'] = 'read'"})
    checks = "import importlib.metadata as m, lib, new, os; assert m.version('lib') == '2.0' and os.environ['PTH']"
    run = f'PYTHONPATH=x python -c "{checks}" && PYTHONPATH=x lib-version | grep 2.0 && new-version'
    bumped.write({"backport.toml": command(run)})
    before = environment.files()

    detail = bumped.validate(*BASE, expect=4).findings("u")["u"]["detail"]
    assert "Head needs lib==2.0 (requirements.txt), and the environment has 1.0." in detail
    assert "--install" in detail

    bumped.validate(*BASE, "--install", expect=0)
    laid = "Laid over head: lib 2.0 (the environment has 1.0), new 1.0 (the environment has none)."
    assert laid in bumped.backport("report").out
    assert environment.files() == before
    bumped.validate(*BASE, expect=4)

    shutil.rmtree(index.folder)
    bumped.write({"backport.toml": command(run, "other")})
    bumped.validate(*BASE, "--install", expect=0)
    bumped.backport("clean", expect=0)
    assert not list(bumped.path.glob(".git/backport/**/site-packages"))


def test_bisection_and_jobs_give_each_commit_its_own_version(repo, environment, index):
    environment.install("lib", "3.0")  # It would fail at every commit.
    index.wheel("lib", "1.0")
    index.wheel("lib", "2.0")
    base = repo.commit("Pin", {"requirements.txt": "lib==1.0"})
    repo.commit("Add a (#1)", {"a.txt": ""})
    repo.commit("Bump (#2)", {"requirements.txt": "lib==2.0"})
    repo.commit("Add b (#3)", {"b.txt": ""})
    repo.write({"backport.toml": command("""python -c "import lib; assert lib.VERSION == '1.0'" """)})

    finding = repo.validate("--base", base, "--install", "--jobs", "2", expect=1).findings("u")["u"]

    assert (finding["verdict"], [cause["pr"] for cause in finding["caused_by"]]) == ("regressed", [2])
    assert "Laid over base: lib 1.0 (the environment has 3.0)." in remarks(repo)


def test_base_is_not_answered_by_a_run_with_other_packages(repo, environment, index):
    environment.install("lib", "2.0")
    index.wheel("lib", "1.0")
    base = repo.commit("Pin", {"requirements.txt": "lib==1.0"})
    repo.commit("Add a", {"a.txt": ""})
    repo.write({"backport.toml": command("""python -c "import lib; assert lib.VERSION == '1.0'" """)})
    repo.validate("--base", base, "--install", expect=4)
    repo.commit("Bump", {"requirements.txt": "lib==2.0"})

    assert repo.validate("--base", base, "--install", expect=1).verdicts("u") == {"u": "regressed"}


def test_a_failed_install_gives_the_installers_reason_and_keeps_nothing(bumped, index):
    (index.folder / "lib-2.0-py3-none-any.whl").unlink()
    bumped.write({"backport.toml": command("true")})

    finding = bumped.validate(*BASE, "--install", expect=4).findings("u")["u"]

    assert finding["verdict"] == "not-run"
    assert finding["detail"].count("lib==2.0") > 1
    assert not list(bumped.path.glob(".git/backport/cache/packages/*/*"))


def test_uv_is_preferred_and_gets_no_token(bumped, environment, monkeypatch):
    uv = environment.folder / "bin/uv"
    uv.write_text('#!/bin/sh\necho "$1 $2 with token <$GITHUB_TOKEN>"; exit 2\n')
    uv.chmod(0o755)
    monkeypatch.setenv("GITHUB_TOKEN", "a-secret-token")
    bumped.write({"backport.toml": command("true")})

    assert "pip install with token <>" in bumped.validate(*BASE, "--install", expect=4).findings("u")["u"]["detail"]


def test_dependencies_follow_the_lock_and_each_other(repo, environment, index):
    index.wheel("lib", "2.0", "first", "locked", "second")
    index.wheel("second", "1.0", "first<2", "mine")
    for name, version in [("first", "1.0"), ("first", "2.0"), ("locked", "1.0"), ("locked", "2.0")]:
        index.wheel(name, version)
    wheel = index.folder / "lib-2.0-py3-none-any.whl"
    head = {
        "requirements.txt": "-f wheels\nlib",
        "constraints.txt": "locked==1.0",
        f"wheels/{wheel.name}": wheel.read_bytes(),
    }
    wheel.unlink()
    repo.commit("Name", {"pyproject.toml": "[project]\nname = 'mine'"})
    repo.commit("Need", head)
    repo.write({"backport.toml": command("true")})

    repo.validate(*BASE, "--install", expect=0)

    laid = remarks(repo)[-1].replace(" (the environment has none)", "")
    assert laid == "Laid over head: first 1.0, lib 2.0, locked 1.0, second 1.0."


def test_a_bump_in_setup_py_needs_no_line_to_run(repo, environment):
    environment.install("lib", "2.0")
    setup = "from setuptools import setup\nsetup(install_requires=['lib>={}'], zip_safe={})\n"
    repo.compare(
        {"setup.py": setup.format(1, True)}, {"setup.py": setup.format(2, True)}, command("python -c 1"), expect=0
    )
    assert repo.compare(None, {"setup.py": setup.format(2, False)}, expect=4).findings("diff-coverage")


def test_checks_with_other_requirements_do_not_share_a_server(repo, environment, index):
    environment.install("lib", "1.0")
    index.wheel("lib", "2.0")
    check = "[check.{}]\nkind = 'http'\nserver = 'api'\nrequirements = {}\nendpoint = '/'\nexpect.status = {}\n"
    config = (
        "[server.api]\nrun = 'python server.py'\n" + check.format("old", [], 500) + check.format("new", ["lib>1"], 200)
    )

    result = repo.compare({"server.py": SERVER}, {"a.txt": ""}, config, expect=0)

    assert (result.verdicts("old"), result.verdicts("new")) == ({"old": "passed"}, {"new": "passed"})


def test_a_perf_check_measures_each_side_with_its_own_packages(bumped):
    run = """python -c "import lib; print('took', lib.VERSION)" """
    bumped.write({"backport.toml": command(run, more="metric = 'took (.+)'").replace("'command'", "'perf'")})

    assert bumped.validate(*BASE, "--install", expect=1).verdicts("u") == {"u": "regressed"}


def test_a_check_has_its_own_python(bumped, index, tmp_path):
    other = index.environment(tmp_path / "other")
    other.install("lib", "0.5")
    run = """python -c "import lib; assert lib.VERSION == '0.5'" """
    own = command(run, more=f"python = '{other.folder}/bin/python'\nrequirements = ['lib==0.5']")
    bumped.write({"backport.toml": own + command("true", "lost", "python = 'gone/python'")})

    result = bumped.validate(*BASE, expect=4)

    assert result.verdicts("u") == {"u": "passed"}
    assert "gone/python" in result.findings("lost")["lost"]["detail"]


def test_a_bad_requirement_is_refused(bumped):
    bumped.write({"backport.toml": command("true", more="requirements = ['--index-url=x']")})

    assert "'--index-url=x' is not a requirement" in bumped.backport("validate", *BASE, expect=2).err


def test_a_ray_task_installs_on_its_node(bumped):
    bumped.write({"backport.toml": command("lib-version | grep 2.0")})
    repository = Repository(bumped.path)
    found = describe_validation(repository, base="HEAD^", head=None, config=None)
    task = make_task(repository.git, found.change, found.subject, found.series, found.loaded, [])

    bundle = Bundle("u", io.BytesIO(run_task(task._replace(install=True), ["u"], True)))

    assert [finding.verdict for finding in bundle.record.run.findings] == ["passed"]
