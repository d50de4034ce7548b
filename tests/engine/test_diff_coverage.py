"""A pass needs each pull request's change to have run, in something that passed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from backport.validating.trace_files import read_traces
from support.repo import RELEASE
from support.suites import ALL, APP, CHANGED, NO_COVERAGE, NO_STATIC, command, module

pytestmark = pytest.mark.slow

LIB = "def used():\n    return 1\n\n\ndef other(flag=False):\n    if flag:\n        return 0\n    return 1\n"
EDITED = {"lib.py": LIB.replace("        return 0\n    return 1", "        return 0\n    return 2 - 1")}
USED = "import lib\n\ndef test_used():\n    assert lib.used()\n"


def project(body="pass"):
    return {"lib.py": LIB, "test_lib.py": f"import subprocess, sys, threading\n{USED}\ndef test_it():\n    {body}\n"}


def lines(result):
    (file,) = result.json["coverage"][0]["files"]
    return {state: file[state] for state in ("ran", "not_run", "not_measured") if file[state]}


@pytest.fixture
def unrun(repo):
    """A backport of PR 1, which a test runs, and PR 2, which none does."""
    repo.commit("Add lib", project())
    repo.git("branch", "--force", RELEASE)
    one = LIB.replace("return 1\n\n", "return 3\n\n")
    repo.commit("Mend used (#1)", {"lib.py": one})
    repo.commit("Break other (#2)", {"lib.py": one.replace("return 0", "return 1 / 0")})
    repo.pick(1, 2)
    return repo


def test_a_pr_that_no_test_runs_is_not_run_in_every_report(unrun, tmp_path):
    terminal = unrun.backport("validate", expect=4).out

    assert "No check ran this change: lib.py:7." in terminal
    assert "#1  1 of 1 changed line ran\n  #2  0 of 1 changed line ran; not run: lib.py:7" in terminal
    markdown, html, junit = (unrun.backport("report", "--format", it).out for it in ("markdown", "html", "junit"))
    assert markdown.startswith("⚠️ **Incomplete**")
    assert "| #2 | 0 of 1 changed line ran | `lib.py:7` |" in markdown
    assert "not run          7          return 1 / 0" in html
    assert '<error type="not-run" message="No check ran this change' in junit
    assert unrun.status().json["evidence"]["verdict"] == "not-run"


def test_a_waiver_names_its_author_survives_a_refresh_and_lapses_with_an_edit(unrun):
    assert "not been validated" in unrun.backport("waive", 2, "--reason", "Tried.", expect=2).err
    unrun.validate(expect=4)
    assert "These are: #2." in unrun.backport("waive", 1, "--reason", "Tried.", expect=2).err

    unrun.backport("waive", 2, "--reason", "Tried on an H100.", expect=0)

    report = unrun.backport("report").out
    assert report.startswith("⚠️ **Passed with 1 warning**")
    assert "waived by Release Manager" in report
    assert "Tried on an H100." in report
    unrun.commit("Move on", {"README.md": "More\n"}, on=RELEASE)
    unrun.backport("refresh", expect=0)
    unrun.validate(expect=0)
    unrun.stage({"lib.py": unrun.read("lib.py").replace("1 / 0", "2 / 0")})
    unrun.git("commit", "--amend", "--no-edit")
    unrun.validate(expect=4)


def test_a_waiver_on_the_pr_counts_in_another_clone_and_can_be_taken_back(unrun, github):
    unrun.git("push", "origin", "main", RELEASE)
    unrun.validate(expect=4)
    note = unrun.backport("waive", 2, "--reason", "Tried.", expect=0).out.split("--remove ")[1][:6]
    unrun.backport("publish")
    shutil.rmtree(unrun.path / ".git/backport/notes")

    assert "Passed with 1 warning" in unrun.backport("comment").out

    unrun.backport("note", "--remove", note, expect=0)
    assert "Status backport/evidence: pending" in unrun.backport("comment").out


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("assert lib.other()", ""),
        ("thread = threading.Thread(target=lib.other); thread.start(); thread.join()", ""),
        ("subprocess.run([sys.executable, '-c', 'import lib, os; lib.other(); os._exit(0)'], check=True)", ""),
        ("assert lib.other()", 'args = ["-p", "xdist", "-n", "2"]'),
    ],
)
def test_lines_are_seen_in_threads_children_and_workers(repo, body, more):
    assert lines(repo.compare(project(body), EDITED, ALL + more, expect=0)) == {"ran": [8]}


@pytest.mark.parametrize(
    "body",
    [
        "lib.other(); assert False",
        "lib.other(); __import__('pytest').skip()",
        "subprocess.run([sys.executable, '-c', 'import lib; lib.other()']); assert False",
        "assert not lib.other(flag=True)",
    ],
)
def test_a_line_counts_only_if_it_runs_in_a_test_that_passes(repo, body):
    assert lines(repo.compare(project(body), EDITED, expect=4)) == {"not_run": [8]}


def test_the_projects_own_tracer_is_left_alone(repo):
    tracer = "import sys\nLINES = []\ndef trace(frame, *_):\n    LINES.append(frame.f_code.co_name)\n    return trace\n"
    conftest = f"{tracer}def pytest_runtest_call():\n    sys.settrace(trace)\n"
    body = "lib.other(); assert 'other' in __import__('conftest').LINES"

    assert lines(repo.compare(project(body) | {"conftest.py": conftest}, EDITED, expect=0)) == {"ran": [8]}
    assert lines(repo.compare(project(), EDITED, expect=4)) == {"not_run": [8]}


@pytest.mark.slow
def test_beside_the_projects_tracer_calls_in_other_files_are_not_inspected(repo):
    # Python audits each look at a frame's code, which is what makes a hook slow.
    conftest = "import sys\nLOOKS = []\nsys.settrace(lambda *_: None)\n"
    conftest += "sys.addaudithook(lambda event, _: event == 'object.__getattr__' and LOOKS.append(1))\n"
    body = "from conftest import LOOKS; import posixpath; lib.other(); LOOKS.clear(); "
    body += "[posixpath.join('a', 'b') for _ in range(1000)]; assert len(LOOKS) < 100"

    assert lines(repo.compare(project(body) | {"conftest.py": conftest}, EDITED, expect=0)) == {"ran": [8]}


@pytest.mark.parametrize(
    ("body", "config"),
    [
        ("subprocess.run([sys.executable, '-S', '-c', 'import lib; lib.other()'], check=True)", ALL),
        ('subprocess.run(f\'"{sys.executable}" -S -c "import lib; lib.other()"\', shell=True, check=True)', ALL),
        ("pass", command("bare", "python -S -c 'import lib; lib.other()'")),
    ],
)
def test_a_python_that_cannot_be_watched_counts_with_a_warning(repo, body, config):
    result = repo.compare(project(body), EDITED, config, expect=0)

    assert lines(result) == {"not_measured": [8]}
    assert [finding["warning"] for finding in result.findings("diff-coverage").values()] == [True]


def test_a_compiler_and_a_librarys_own_python_vouch_for_nothing(repo, tmp_path):
    library, headers = tmp_path / "site-packages", tmp_path / "include" / "python3.11"
    library.mkdir()
    headers.mkdir(parents=True)
    (library / "probing.py").write_text("import subprocess, sys\nsubprocess.run([sys.executable, '-I', '-c', ''])\n")
    body = f"subprocess.run(['true', '-I{headers}', '-isystem', '{headers}', '-Iinclude']); "
    body += f"sys.path.append('{library}'); import probing"

    assert lines(repo.compare(project(body), EDITED, expect=4)) == {"not_run": [8]}


def test_other_languages_need_a_passing_check_and_are_called_not_measured(repo):
    repo.compare({"a.js": "1\n"}, {"a.js": "2\n"}, expect=4)
    repo.write({"backport.toml": command("elsewhere", "true", 'paths = ["a.*"]')})

    assert "ran was not measured." in repo.backport("validate", "--base", "HEAD^", expect=0).out
    repo.commit("More", {"b.js": "1\n"})
    assert len(repo.validate("--base", "HEAD~2", expect=4).findings("diff-coverage")) == 1


def test_a_build_is_no_evidence(repo):
    config = "build = \"python -c 'import lib; lib.other()'\"\n" + ALL

    assert lines(repo.compare(project(), EDITED, config, expect=4)) == {"not_run": [8]}


@pytest.mark.parametrize(("setting", "code"), [("any", 0), ("50%", 0), ("51%", 4), ("off", 0), ("most", 2)])
def test_the_threshold(repo, setting, code):
    both = {"lib.py": EDITED["lib.py"].replace("return 0", "return -1")}

    result = repo.compare(project("lib.other()"), both, f'diff-coverage = "{setting}"\n', expect=code)

    assert ("Only 1 of its 2 changed lines ran, and 51% must." in result.out) == (code == 4)


def test_shards_and_single_checks_are_joined(repo, tmp_path):
    files = project() | {"test_more.py": "import lib\n\ndef test_other():\n    assert lib.other()\n"}
    repo.commit("Base", files)
    repo.commit("Head", EDITED)
    repo.write({"backport.toml": NO_STATIC + ALL})
    bundles = [tmp_path / "1.zip", tmp_path / "2.zip"]
    for number, bundle in enumerate(bundles, 1):
        repo.validate("--base", "HEAD^", "--shard", f"{number}/2", "--export", bundle, expect=0)

    assert lines(repo.backport("merge", *bundles, "--json", expect=0)) == {"ran": [8]}


@pytest.mark.parametrize(
    ("files", "head"),
    [
        (
            {"test_hidden.py": "def test_it():\n    assert eval('__import__(\"l\" + \"ib\").oth' + 'er()') == 1\n"},
            "lib",
        ),
        (
            {"test_hidden.py": "def test_it():\n    assert open('da' + 'ta.bin').read() == '1'\n", "data.bin": "1"},
            "bin",
        ),
    ],
)
def test_the_selection_widens_where_it_leaves_the_change_unrun(repo, files, head):
    others = {f"test_{letter}.py": USED for letter in "abc"}
    change = (
        {"lib.py": LIB.replace("    return 1\n", "    return 5\n").replace("5", "1", 1)}
        if head == "lib"
        else {"data.bin": "2"}
    )

    result = repo.compare(project() | others | files, change, expect=1)

    assert result.findings("tests")["test_hidden.py::test_it"]["verdict"] == "regressed"


def test_tests_that_may_look_the_change_up_run_only_until_it_has(repo):
    load = "import importlib\ndef load(name):\n    return importlib.import_module(f'zoo.{name}').run\n"
    files = {
        "zoo/__init__.py": "",
        "zoo/loading.py": load,
        "zoo/fox.py": "def run():\n    return 1\n",
        "test_named.py": "from zoo.fox import run\ndef test_it():\n    assert run\n",
        "test_unrelated.py": "def test_it(): ...\n",
        **{
            f"test_lookup_{number}.py": "from zoo.loading import load\ndef test_it(): assert load('f' + 'ox')() == 1\n"
            for number in range(9)
        },
    }

    result = repo.compare(project() | files, {"zoo/fox.py": "def run():\n    return 2\n"}, expect=1)

    assert {id: found["verdict"] for id, found in result.findings("tests").items()} == {
        "test_named.py::test_it": "passed",
        **{f"test_lookup_{number}.py::test_it": "regressed" for number in range(8)},
    }


@pytest.mark.parametrize(
    ("user", "runs_all"),
    [
        ({"test_kernel.py": "import kernel\ndef test_it():\n    assert kernel.run\n"}, False),
        ({"conftest.py": "import json, kernel\njson.hook = kernel.run\n"}, True),
    ],
    ids=["a test names it", "only a conftest does"],
)
def test_an_unrun_file_of_a_pr_that_passes_calls_for_every_test_only_if_none_uses_it(repo, user, runs_all):
    others = {f"test_{letter}.py": "def test_it(): ...\n" for letter in "abcd"}
    files = project("lib.other()") | user | others | {"kernel.py": "def run():\n    return 1\n"}

    result = repo.compare(files, EDITED | {"kernel.py": "def run():\n    return 2\n"}, expect=0)

    assert ("test_d.py::test_it" in result.findings("tests")) == runs_all
    assert result.findings("diff-coverage").popitem()[1]["detail"] == "No check ran its change to kernel.py."


def test_widening_tries_a_conftest_that_may_run_the_change(repo):
    fixture = "import importlib, pytest\n@pytest.fixture(autouse=True)\ndef plugins():\n"
    fixture += "    for name in ['cu' + 'da']:\n        importlib.import_module(f'zoo.{name}').setup()\n"
    files = {"zoo/__init__.py": "", "zoo/cuda.py": "def setup():\n    return 1\n", "e2e/conftest.py": fixture}
    files["test_cuda.py"] = "from zoo.cuda import setup\ndef test_it():\n    assert setup\n"
    files["e2e/test_show.py"] = "def test_show(): ...\n"
    head = EDITED | {"zoo/cuda.py": "def setup():\n    return 1 / 0\n"}

    assert repo.compare(project("lib.other()") | files, head, expect=1).verdicts("tests")["test_show"] == "regressed"


def test_widening_does_not_hide_that_the_first_process_ended_badly(repo):
    hidden = "def test_it():\n    assert eval('__import__(\"m\" + \"ore\").ru' + 'n()')\n"
    files = project() | {"more.py": "def run():\n    return 1\n", "test_hidden.py": hidden}
    edited = LIB.replace("    return 1", "    import atexit, os\n    atexit.register(os._exit, 4)\n    return 1", 1)

    result = repo.compare(files, {"lib.py": edited, "more.py": "def run():\n    return 2\n"}, expect=1)

    assert result.findings("tests")["(pytest)"]["verdict"] == "regressed"


def test_tests_that_only_pytest_knows_of_run_beside_the_selection(repo):
    files = project("lib.other()") | {"ci.ini": "[pytest]\npython_files = test_*.py check_*.py\n"}
    files["check_it.py"] = "import lib\n\ndef test_exact():\n    assert lib.other() == 1\n"
    config = '[check.tests]\nkind = "pytest"\nargs = ["-c", "ci.ini"]\n'

    result = repo.compare(files, {"lib.py": LIB[:-2] + "2\n"}, config, expect=1)

    assert result.verdicts("tests")["test_exact"] == "regressed"


def test_a_new_test_that_is_deselected_gets_a_warning_and_an_old_one_does_not(repo):
    files = project("lib.other()") | {"pytest.ini": "[pytest]\naddopts = -k 'not gpu'\n"}
    files["test_lib.py"] += "\ndef test_old_gpu(): ...\n"
    new = "\nclass TestIt:\n    def test_gpu(self): ...\n"
    new += "\n@__import__('pytest').mark.parametrize('device', ['cpu', 'gpu'])\ndef test_each(device): ...\n"

    result = repo.compare(files, EDITED | {"test_lib.py": files["test_lib.py"] + new}, expect=0)

    warning = "pytest's settings deselect 1 test that the series adds, such as test_lib.py::TestIt::test_gpu."
    assert warning in result.out
    repo.write({"backport.toml": f'{ALL}[check.gpu]\nkind = "pytest"\nargs = ["-k", "gpu"]\n'})
    assert "deselect" not in repo.validate("--base", "HEAD^", expect=0).out


@pytest.mark.parametrize(
    ("file", "text"),
    [("setup.py", 'VERSION = "{}"\n'), ("pyproject.toml", '[project]\nname = "lib"\nversion = "{}"\n')],
)
def test_a_new_version_in_a_packaging_file_selects_only_the_tests_that_read_it(repo, file, text):
    files = project("lib.other()") | {file: text.format("1.0.0"), "test_unrelated.py": "def test_it(): ...\n"}
    files["test_version.py"] = f"def test_it():\n    assert '1.0.0' in open('{file}').read()\n"

    found = repo.compare(files, EDITED | {file: text.format("1.0.1")}, expect=1).findings("tests")

    assert found["test_version.py::test_it"]["verdict"] == "regressed"
    assert "test_unrelated.py::test_it" not in found


def test_a_traced_check_has_its_trace_beside_other_checks(repo, tmp_path):
    repo.commit("Base", project("lib.other()"))
    repo.commit("Head", EDITED)
    repo.write({"backport.toml": '[check.tests]\nkind = "pytest"\nselect = "traced"\n'})

    result = repo.validate("--base", "HEAD^", "--export-trace", tmp_path / "trace", expect=0)

    assert {finding["check"] for finding in result.json["findings"]} >= {"static", "tests"}
    assert [len(trace.tests) for trace in read_traces(tmp_path / "trace").checks["tests"]] == [2]


def test_all_means_all_after_a_follow_up(repo):
    page = "def test_page():\n    assert open('doc' + 's/a.md').read() == 'one'\n"
    repo.compare(project("lib.other()") | {"test_page.py": page, "docs/a.md": "one"}, EDITED, ALL, expect=0)
    repo.commit("Follow up", {"docs/a.md": "two"})

    assert repo.validate("--base", "HEAD~2", expect=1).verdicts("tests")["test_page"] == "regressed"


def test_our_junit_file_does_not_make_a_test_fail(repo):
    test = "import lib\n\ndef test_it(record_property):\n    record_property('a', 1)\n    assert lib.other()\n"
    files = {"lib.py": LIB, "test_lib.py": test, "pytest.ini": "[pytest]\nfilterwarnings = error\n"}

    assert repo.compare(files, EDITED, expect=0).verdicts("tests") == {"test_it": "passed"}


def test_sparing_collections_changes_no_result(repo, tmp_path):
    head = {"lib.py": LIB + "\n\nclass Cycle:\n    def __del__(self):\n        1 / 0\n"}
    body = "lib.other(); gc.collect(); LOG.write(str(gc.get_threshold())); gc.disable()"
    conftest = "import lib\nKEPT = [getattr(lib, 'Cycle', Exception)()]\nKEPT[0].me = KEPT[0]\n"
    conftest += "def pytest_unconfigure():\n    KEPT.clear()\n"
    files = project(body) | {"pytest.ini": "[pytest]\nfilterwarnings = error\n", "conftest.py": conftest}
    files["test_lib.py"] = f"import gc\nLOG = open('{tmp_path}/log', 'a')\n{files['test_lib.py']}"

    assert repo.compare(files, head, expect=1).findings("tests")["(pytest)"]["verdict"] == "regressed"
    assert (tmp_path / "log").read_text().startswith(str((700 if sys.version_info < (3, 13) else 2000, 10))[:-1])


def test_a_timed_run_does_not_record_but_one_more_does(repo, tmp_path):
    script = (
        f"import lib, os\nlib.other()\nopen('{tmp_path}/runs', 'a').write(str(+('BACKPORT_LINES' in os.environ)))\n"
    )
    config = '[check.speed]\nkind = "perf"\nrun = "python bench.py"\nmax-slowdown = "900%"\n'

    result = repo.compare({"lib.py": LIB, "bench.py": script}, EDITED, config, expect=0)

    assert lines(result) == {"ran": [8]}
    assert (tmp_path / "runs").read_text().lstrip("0") == "1"


def other_pythons():
    """Those on PATH or in pyenv that work: 3.9 is our oldest, and from 3.12 the recorder takes another way."""
    names = [f"python3.{minor}" for minor in (9, 12, 13)]
    found = {name: shutil.which(name) for name in names}
    found |= {name: path for name in names for path in Path.home().glob(f".pyenv/versions/*/bin/{name}")}
    return [
        sys.executable,
        *(path for path in found.values() if path and not subprocess.run([path, "-V"], capture_output=True).returncode),
    ]


@pytest.mark.parametrize("python", other_pythons(), ids=lambda python: Path(python).name)
def test_each_python_tells_a_call_from_a_definition(repo, python):
    head = {"lib.py": EDITED["lib.py"].replace("return 0", "return -1") + "\n\ndef new(): return 1\n"}
    config = command("run", f"{python} -c 'import lib; lib.other()'")

    assert lines(repo.compare({"lib.py": LIB}, head, config, expect=0)) == {"ran": [8], "not_run": [7, 11]}


def test_a_trial_that_switches_it_off_says_so(repo, tmp_path):
    repo.compare(project(), EDITED, expect=4)
    (tmp_path / "quick.toml").write_text(NO_COVERAGE)

    out = repo.backport("validate", "--base", "HEAD^", "--config", tmp_path / "quick.toml", expect=0).out

    assert "asks for less diff coverage than the configuration in force" in out
    assert "; diff coverage is off." in out


@pytest.mark.parametrize(
    ("edit", "warns"),
    [
        (lambda text: text + "\ndef test_it():\n    assert lib.other()\n", True),
        (
            lambda text: text.replace(
                "    assert lib.other() ==", "    lib.other(); return\n    assert lib.other() =="
            ),
            True,
        ),
        (lambda text: text.replace("def test_it", "def test_new():\n    lib.other()\n\n@skip\ndef test_it"), False),
    ],
    ids=["shadowed", "returns early", "skipped, which has its own warning"],
)
def test_an_edit_that_only_adds_lines_may_still_weaken_a_test(repo, edit, warns):
    files = project("assert lib.other() == 1")
    files["test_lib.py"] = "from unittest import skip\n" + files["test_lib.py"]

    result = repo.compare(files, {"lib.py": LIB[:-2] + "2\n", "test_lib.py": edit(files["test_lib.py"])}, expect=0)

    assert ("(base's version) test_lib.py" in result.findings("tests")) == warns


def test_an_old_failure_that_differs_where_pytest_shortens_it_is_new(repo):
    source = "def numbers():\n    return [n for n in range(100)]\n"
    test = "import lib\n\ndef test_it():\n    assert lib.numbers() == [1, *range(1, 100)]\n"

    head = {"lib.py": source.replace("[n for", "[n * (n != 50) for")}

    assert repo.compare({"lib.py": source, "test_lib.py": test}, head, expect=1).verdicts("tests") == {
        "test_it": "failed"
    }


@pytest.mark.parametrize(("name", "sound", "broken"), [("a.json", "{}\n", "{\n"), ("a.toml", "a = 1\n", "a =\n")])
def test_a_data_file_that_no_test_reads_must_still_parse(repo, name, sound, broken):
    result = repo.compare(project() | {name: sound}, {name: broken}, expect=1)

    assert result.findings("static")[name]["detail"].startswith("can no longer be parsed")


@pytest.mark.parametrize(("file", "expect"), [("migrations/versions/0002_owner.py", 0), ("app/owner.py", 4)])
def test_a_constant_counts_beside_a_migration_but_not_beside_other_functions(repo, file, expect):
    base = APP | {"test_a.py": module(value="assert core.VALUE")}

    result = repo.compare(base, CHANGED | {file: "def upgrade():\n    print(1)\n"}, expect=expect)

    assert file in result.findings("diff-coverage").popitem()[1]["detail"]
