"""pytest is forked once a cold start has shown what it imports, and that never changes a result."""

import re
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from support.processes import is_running
from support.suites import ALL, APP, CHANGED, NO_STATIC, module, sides_run

pytestmark = pytest.mark.slow
PROOF = {"tests/test_new.py": module(proves="assert core.VALUE == 2")}


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Installs a third-party module that is slow to import, and returns a file with a line for each import."""
    folder = tmp_path / "libraries"
    folder.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(folder))

    def install(name, code="", seconds=0.6):
        log, file = tmp_path / f"{Path(name).stem}.log", folder / f"{name}.py"
        file.parent.mkdir(exist_ok=True)
        slow = f"import os, time\ntime.sleep({seconds})\nwith open('{log}', 'a') as log: log.write('imported\\n')\n"
        file.write_text(slow + dedent(code))
        return log

    return install


def validate(repo, base, head, *options, config="", expect=0):
    repo.commit("Base", APP | base)
    repo.commit("Head", CHANGED | head)
    repo.write({"backport.toml": NO_STATIC + ALL + config})
    return repo.validate("--base", "HEAD^", "--verbose", *options, expect=expect)


def starts(result):
    return re.findall(r"pytest (?:is|starts) (forked|cold)", result.err)


def test_base_reruns_proofs_and_blame_are_forked_and_find_what_cold_starts_find(repo, library):
    library("core", seconds=0)  # The line recorder compares it with the changed file of that name.
    code = "import core\nMODE = os.environ['FROM_CONFTEST'] + os.environ['FROM_CHECK']\nos.environ['SET'] = '1'"
    imports = library("heavy", code)
    conftest = "import os, sys\nos.environ['FROM_CONFTEST'] = 'a'\n"
    conftest += "assert 'heavy' not in sys.modules and 'SET' not in os.environ\nimport heavy\n"
    old = module(breaks="assert core.VALUE == 1", sees="import heavy; assert heavy.MODE + os.environ['SET'] == 'ab1'")
    base = repo.commit("Base", APP | {"conftest.py": conftest, "tests/test_old.py": old})
    repo.commit("Harmless (#1)", {"README.md": "\n"})
    repo.commit("Change (#2)", CHANGED | PROOF)
    repo.write({"backport.toml": NO_STATIC + ALL + "env = { FROM_CHECK = 'b' }\n"})

    warm = repo.validate("--base", base, "--verbose", expect=1)

    assert warm.verdicts("tests") == {"test_breaks": "regressed", "test_sees": "passed", "test_proves": "fixed"}
    assert starts(warm)[0] == "cold"
    assert "pytest is forked on base with head's tests" in warm.err
    assert starts(warm)[-1] == "forked"
    assert len(imports.read_text().split()) == starts(warm).count("cold") + 1 < len(starts(warm))
    assert not [child for child in psutil.Process().children() if "fork_server" in str(child.cmdline())]

    cold = repo.validate("--base", base, "--verbose", "--cold", expect=1)

    assert starts(cold) == ["cold"] * len(starts(warm))
    assert cold.json["findings"] == warm.json["findings"]


@pytest.mark.parametrize(
    ("code", "before", "reason"),
    [
        ("import threading; threading.Timer(1, int).start()", "", "importing heavy starts the thread"),
        ("import _thread; _thread.start_new_thread(time.sleep, (9,))", "", "starts the native thread"),
        ("device = open('/dev/zero')", "", "importing heavy keeps /dev/zero open"),
        ("import app.core", "", "importing heavy imports the project's app"),
        ("import app.core", "import app.core", "looks for the project's app"),
        ("TEXT = open('limits.py').read()", "", "importing heavy reads the project's limits.py"),
        ("open('notes', 'w').close()", "", "importing heavy writes to the working directory"),
        ("import random; random.seed(1)", "", "importing heavy seeds `random`"),
        ("import random; random.random()", "import random; random.seed(1)", "draws random numbers"),
        ("from light import FLAG", "import light; light.FLAG = 2", "light.FLAG had been replaced"),
        ("import light", "import sys; sys.modules['light'] = object()", "light had been put in sys.modules"),
    ],
)
def test_a_start_is_cold_where_a_fork_could_differ(repo, library, code, before, reason):
    library("light", "FLAG = 1", seconds=0)
    library("heavy", code)

    result = validate(repo, {"conftest.py": f"{before}\nimport heavy\n"}, PROOF)

    assert reason in result.err
    assert result.verdicts("tests") == {"test_proves": "fixed"}


@pytest.mark.parametrize(
    ("on_base", "on_head", "reason"),
    [
        ("import heavy", "import heavy, spoiler", "it did not import spoiler"),
        ("import heavy", "os.environ['MODE'] = 'bad'; import heavy", "$MODE had another value"),
        ("import light; light.MODE = 'good'; import tuned", "import light, tuned", "light.MODE had been replaced"),
    ],
)
def test_what_only_head_does_to_a_library_does_not_reach_base(repo, library, on_base, on_head, reason):
    library("heavy", "MODE = os.environ.get('MODE', 'good')")
    library("spoiler", "import heavy; heavy.MODE = 'bad'")
    library("light", "MODE = 'bad'", seconds=0)
    library("tuned", "from light import MODE")
    test = module(mode=f"import {on_base.split()[-1]} as it; assert core and it.MODE == 'good'", runs="assert core")
    base = {"conftest.py": f"import os\n{on_base}\n", "tests/test_it.py": test}

    result = validate(repo, base, {"conftest.py": f"import os\n{on_head}\n"}, expect=1)

    assert f"the fork is abandoned, because {reason}" in result.err
    assert result.verdicts("tests")["test_mode"] == "regressed"
    assert len(sides_run(repo)) == len(starts(result)) - result.err.count("the fork is abandoned")


def test_no_fork_lacks_a_folder_that_the_one_before_removed_at_its_exit(repo, library):
    library("heavy", "import atexit, tempfile\nFOLDER = tempfile.mkdtemp()\natexit.register(os.rmdir, FOLDER)")
    tests = module(old="import heavy; assert os.path.isdir(heavy.FOLDER) is None", runs="assert core.VALUE")

    result = validate(repo, {"conftest.py": "import heavy\n", "tests/test_it.py": tests}, {})

    assert "an earlier fork removed a temporary file" in result.err
    assert result.verdicts("tests")["test_old"] == "preexisting"


def test_a_submodule_that_base_forgets_to_import_is_missing_there(repo, library):
    library("heavy/__init__")
    library("heavy/part", "VALUE = 2")
    use = "\nVALUE = 2\ndef value():\n    return heavy.part.VALUE\n"
    head = {"app/core.py": f"import heavy\nimport heavy.part{use}", "tests/test_new.py": module(proves="core.value()")}

    result = validate(repo, {"app/core.py": f"import heavy{use}"}, head)

    assert starts(result) == ["cold", "forked", "forked"]  # The second fork comes from an earlier checkpoint.
    assert result.verdicts("tests") == {"test_proves": "fixed"}


def test_plugins_assertions_logging_and_folders_work_alike_in_a_fork(repo, library):
    code = """
        import importlib.machinery, importlib.metadata, logging, sys, tempfile
        logger = logging.getLogger("heavy")
        logger.addHandler(logging.StreamHandler())
        folder = tempfile.TemporaryDirectory()
        HERE, places = os.getcwd(), [os.getcwd()]
        class Finder(importlib.metadata.MetadataPathFinder):  # This is what importlib_metadata does.
            find_spec = staticmethod(lambda *_: None)
        sys.meta_path.append(Finder())
        del importlib.machinery.PathFinder.find_distributions
        def check(value):
            assert HERE == os.getcwd() == os.path.realpath(places[0])
            assert value == 7
    """
    library("heavy", code)
    tests = module(helper="import heavy; heavy.check(3)", runs="assert core.VALUE")
    tests += "def test_output(capfd):\n    import heavy; heavy.logger.error('x')\n"
    tests += "    assert (capfd.readouterr(), os.path.isdir(heavy.folder.name)) is None\n"
    conftest = "import importlib.metadata, pytest\nimportlib.metadata.version('pytest')\n"
    conftest += "pytest.register_assert_rewrite('heavy')\nimport heavy\n"

    result = validate(repo, {"conftest.py": conftest, "tests/test_it.py": tests}, {})

    assert starts(result)[:3] == ["cold", "forked", "forked"]
    assert result.verdicts("tests") == {
        "test_helper": "preexisting",
        "test_output": "preexisting",
        "test_runs": "passed",
    }
    logs = [path.read_text() for path in repo.path.glob(".git/backport/runs/1/checks/tests/*/output.log")]
    assert all("assert 3 == 7" in log and "err=''), True) is None" in log for log in logs)


def test_forks_draw_their_own_numbers_and_a_repeat_is_cold(repo, library, tmp_path):
    library("heavy", "import numpy.random")
    log = tmp_path / "drawn"
    draws = f"import numpy; print(numpy.random.rand(), file=open('{log}', 'a'))"
    # It fails in every other run, so it is repeated.
    flaky = f"{draws}; assert os.path.basename(os.getcwd()) == 'base' or len(open('{log}').readlines()) > 1"
    base = {"conftest.py": "import heavy\n", "tests/test_it.py": module(flaky=f"assert core.VALUE; {flaky}")}

    result = validate(repo, base, {}, expect=4)

    assert starts(result).count("forked") >= 2
    assert "because it repeats a run to see what varies" in result.err
    assert len(set(log.read_text().split())) == len(starts(result))


@pytest.mark.parametrize(("ending", "told"), [("os.abort()", "killed by signal 6"), ("time.sleep(600)", "timed out")])
def test_a_fork_that_crashes_or_hangs_is_reported_and_leaves_no_process(repo, library, tmp_path, ending, told):
    library("heavy")
    pid = tmp_path / "pid"
    test = f"""
        import os, time
        from app import core
        def test_proves():
            if core.VALUE == 1:
                if not os.fork():
                    os.setsid()
                    if daemon := os.fork():
                        with open("{pid}", "w") as file: file.write(str(daemon))
                        os._exit(0)
                    time.sleep(600)
                os.wait()
                {ending}
    """
    config = "timeout = '10s'\n"

    result = validate(repo, {"conftest.py": "import heavy\n"}, {"tests/test_new.py": test}, config=config)

    assert starts(result) == ["cold", "forked"]
    assert told in str(result.json["findings"])
    assert not is_running(pid.read_text())


def test_a_check_can_ask_for_cold_starts(repo, library):
    imports = library("heavy")

    result = validate(repo, {"conftest.py": "import heavy\n"}, PROOF, config="cold = true\n")

    assert "because the check sets `cold`" in result.err
    assert len(imports.read_text().split()) == 2
