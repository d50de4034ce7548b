"""Each side imports its own code, however the project is installed."""

import shutil
import venv
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import msgspec._core
import pytest

pytestmark = pytest.mark.slow

CONFIG = """\
python = ".venv/bin/python"
{top}
[check.tests]
kind = "pytest"
select = "all"
[check.child]
kind = "command"
run = "cd / && python -c 'from app.core import VALUE; assert VALUE == 1'"
"""
TEST = {"tests/test_a.py": "from app.core import VALUE\n\ndef test_a():\n    assert VALUE == 1\n"}
# As setuptools writes it: behind the standard finders, and answering for a package's children too.
FINDER = """\
import sys
from importlib.machinery import PathFinder

class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "app":
            return PathFinder.find_spec(name, [{folder!r}])
        if name.rpartition(".")[0] == "app":
            return PathFinder.find_spec(name, [{folder!r} + "/app"])

sys.meta_path.insert({position}, Finder)
"""


@pytest.fixture
def site(repo):
    """The packages folder of an environment inside the checkout. It sees our pytest."""
    repo.commit("Ignore", {".gitignore": ".venv/\n__pycache__/\n*.so\n_version.py\n*.egg-info/\n"})
    venv.create(repo.path / ".venv", symlinks=True)
    (folder,) = (repo.path / ".venv").glob("lib/*/site-packages")
    (folder / "ours.pth").write_text(str(Path(pytest.__file__).parents[1]))
    return folder


def compare(repo, folder, *, expect, base=None, head=None, top=""):
    base = TEST | {f"{folder}/app/__init__.py": "", f"{folder}/app/core.py": "VALUE = 1\n"} | (base or {})
    head = head or {f"{folder}/app/core.py": "VALUE = 2\n"}
    return repo.compare(base, head, CONFIG.format(top=top), expect=expect)


def assert_both_regress(result):
    assert result.verdicts("tests") | result.verdicts("child") == {"test_a": "regressed", "child": "regressed"}


def install_finder(repo, site, folder, position):
    (site / "finder.py").write_text(FINDER.format(folder=str(repo.path / folder), position=position))
    (site / "editable.pth").write_text("import finder\n")


@pytest.mark.parametrize("folder", [".", "src", "libs/core"])
def test_editable_install_by_path(repo, site, folder):
    (site / "editable.pth").write_text(str(repo.path / folder))

    assert_both_regress(compare(repo, folder, expect=1))


@pytest.mark.parametrize(("folder", "position"), [(".", 0), ("libs/core", 99)])
def test_editable_install_by_import_hook(repo, site, folder, position):
    install_finder(repo, site, folder, position)

    assert_both_regress(compare(repo, folder, expect=1))


def test_a_module_that_only_the_checkout_has_is_not_found(repo, site):
    install_finder(repo, site, ".", 99)
    repo.write({"app/forgotten.py": "VALUE = 1\n"})

    result = compare(repo, ".", head={"app/core.py": "from app.forgotten import VALUE\n"}, expect=1)

    assert "No module named 'app.forgotten'" in result.findings("tests")["tests/test_a.py"]["detail"]
    assert result.verdicts("child") == {"child": "regressed"}


def test_pythonpath_is_kept_but_not_its_way_into_the_checkout(repo, site, tmp_path, monkeypatch):
    (tmp_path / "outside.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", f"{repo.path}/libs/core:{tmp_path}")

    assert_both_regress(compare(repo, "libs/core", base={"conftest.py": "import outside\n"}, expect=1))


def test_the_environments_own_sitecustomize_still_runs(repo, site):
    (site / "sitecustomize.py").write_text("import builtins\nbuiltins.INJECTED = 1\n")

    assert_both_regress(compare(repo, ".", base={"app/core.py": "VALUE = INJECTED\n"}, expect=1))


@pytest.mark.parametrize("top", ["", 'source = ["libs/core"]'])
def test_an_installed_copy_is_never_compared_with_itself(repo, site, top):
    (site / "app").mkdir()
    (site / "app/__init__.py").write_text("")
    (site / "app/core.py").write_text("VALUE = 1\n")

    result = compare(repo, "libs/core", top=top, expect=1 if top else 4)

    if top:
        assert_both_regress(result)
    else:
        assert result.verdicts("tests") == result.verdicts("child") == {"(head)": "not-run"}
        assert "not from its own tree" in result.findings("tests")["(head)"]["detail"]


def test_a_path_into_the_checkout_that_the_tests_add_is_noticed(repo, site):
    conftest = f"import sys\nsys.path.insert(0, {str(repo.path)!r})\n"

    assert compare(repo, ".", base={"conftest.py": conftest}, expect=1).verdicts("tests") == {"(head)": "not-run"}


def test_ignored_built_files_reach_both_sides(repo, site):
    repo.write({"src/app/_version.py": "VERSION = 1\n", "src/app.egg-info/PKG-INFO": "Name: app\nVersion: 1\n"})
    init = "from importlib.metadata import version\nfrom ._version import VERSION\nversion('app')\n"

    assert_both_regress(compare(repo, "src", base={"src/app/__init__.py": init}, expect=1))


@pytest.mark.parametrize(
    ("changed", "verdicts"), [("kernel.c", {"(head)": "not-run"}), ("notes.txt", {"test_a": "passed"})]
)
def test_a_binary_is_not_shared_when_its_source_changes(repo, site, changed, verdicts):
    (repo.path / "app").mkdir()
    shutil.copy(msgspec._core.__file__, repo.path / "app/libkernel.so")
    load = {"app/__init__.py": "import ctypes\nLIBRARY = ctypes.CDLL(__path__[0] + '/libkernel.so')\n"}
    if not Path("/proc/self/maps").exists():
        pytest.skip("only Linux tells which libraries a process has loaded")

    result = compare(repo, ".", base=load, head={changed: "new\n"}, expect=4 if changed == "kernel.c" else 0)

    assert result.verdicts("tests") == verdicts


def test_a_compiled_copy_does_not_stand_in_for_a_changed_module(repo, site):
    repo.write({f"app/core{EXTENSION_SUFFIXES[0]}": "built from some other commit"})

    assert_both_regress(compare(repo, ".", expect=1))


def test_build_runs_on_each_side(repo, site):
    base = {"app/core.py": "from app.generated import VALUE\n", "value.in": "VALUE = 1\n"}

    result = compare(
        repo, ".", base=base, head={"value.in": "VALUE = 2\n"}, top='build = "cp value.in app/generated.py"', expect=1
    )

    assert_both_regress(result)


def test_a_failing_build_is_no_pass(repo, site):
    finding = compare(repo, ".", top='build = "echo no compiler; exit 1"', expect=4).findings("tests")["(head)"]

    assert (finding["detail"], finding["output"]) == ("Head cannot be compared. `build` exited with 1.", "no compiler")


def test_each_side_gets_its_own_submodule(repo, tmp_path):
    library = repo.clone("library")
    repo.git("submodule", "add", str(library.path), "vendor")
    repo.git("commit", "-m", "Add a submodule")
    library.commit("Break", {"limits.py": "RETRIES = 0\n"})
    repo.git("-C", "vendor", "pull")
    repo.git("commit", "-am", "Move it")
    repo.write({"backport.toml": '[check.a]\nkind = "command"\nrun = "grep 1 vendor/limits.py"\n'})

    assert repo.backport("validate", "--base", "HEAD^", "--json", expect=1).verdicts("a") == {"a": "regressed"}


CODE = "def value():\n    return {}\n"


@pytest.mark.parametrize(
    ("folder", "package", "build", "installed"),
    [
        ("libs/core/acme/core", "acme.core", {"libs/core/pyproject.toml": ""}, 0),
        ("sources", "app", {"setup.cfg": "[options]\npackage_dir =\n    app = sources\n"}, 0),
        ("sources", "app", {}, 1),
    ],
)
def test_an_installed_copy_under_another_name_than_its_folders(repo, site, folder, package, build, installed):
    copy = site / package.replace(".", "/")
    copy.mkdir(parents=True)
    (copy / "__init__.py").write_text("")
    (copy / "m.py").write_text(CODE.format(installed))
    test = f"from {package}.m import value\n\ndef test_a():\n    assert value() < 2\n"
    base = build | {f"{folder}/__init__.py": "", f"{folder}/m.py": CODE.format(1), "tests/test_a.py": test}
    config = 'python = ".venv/bin/python"\n[check.tests]\nkind = "pytest"\nselect = "all"\n'

    result = repo.compare(base, {f"{folder}/m.py": CODE.format(2)}, config, expect=4)

    assert result.verdicts("tests") == {"(head)": "not-run"}
    assert "in your checkout, not from its own tree" in result.findings("tests")["(head)"]["detail"]


def test_a_dependency_that_the_project_also_vendors_is_no_copy(repo, site):
    (site / "six.py").write_text(CODE.format(1))
    base = {"app/vendor/six.py": CODE.format(1), "conftest.py": "import six\n"}

    result = compare(repo, ".", base=base, head={"app/vendor/six.py": CODE.format(2)}, expect=4)

    assert result.verdicts("tests")["test_a"] == "passed"
    assert [it["check"] for it in result.json["findings"] if it["verdict"] != "passed"] == ["diff-coverage"]
