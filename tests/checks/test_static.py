import pytest

from support.suites import NO_COVERAGE

STATIC = NO_COVERAGE + "[check.static]\n"
APP = {"app/__init__.py": "VERSION = 1\n", "app/core.py": "VALUE = 1\n", "app/user.py": "X = 1\n"}


@pytest.mark.parametrize(
    ("text", "detail"),
    [
        ("def f(:\n", "line 1: does not compile"),
        ("return 1\n", "line 1: does not compile"),
        ("X = 1\n'''\n<<<<<<< HEAD\n'''\n", "line 3: conflict marker"),
        ("X = 1 \n", "line 1: trailing whitespace"),
        ("def f():\n    return stage_args\n", "line 2: undefined name stage_args"),
        ("import app.vace\n", "line 1: imports app.vace, which does not exist"),
        ("def f():\n    from app.deep.vace import X\n", "line 2: imports app.deep.vace, which does not exist"),
        ("from .vace import X\n", "line 1: imports .vace, which does not exist"),
        ("from app import vace\n", "line 1: imports vace from app, which has no such name"),
        ("from app.core import LIMIT\n", "line 1: imports LIMIT from app.core, which has no such name"),
    ],
)
def test_new_faults(repo, text, detail):
    findings = repo.compare(APP, {"app/user.py": text, "app/new.py": text + "#\n" * 9}, STATIC, expect=1).findings(
        "static"
    )

    assert {name: finding["verdict"] for name, finding in findings.items()} == {
        "app/user.py": "regressed",
        "app/new.py": "failed",
    }
    assert all(finding["detail"].startswith(detail) for finding in findings.values())


def test_sound_files_raise_no_alarm(repo):
    base = APP | {
        ".gitignore": "_version.py\n",
        "setup.py": "EXTENSIONS = ['app._C']\n",
        "docker/build.py": "",
        "app/lazy.py": "def __getattr__(name):\n    return name\n",
        "app/plain/part.py": "",
    }
    head = {
        "app/user.py": """\
            import docker.errors
            import torch.nn
            import app._C
            from app import VERSION, core, _version
            from app.lazy import anything
            from app.plain import part
            from .core import VALUE

            try:
                import app.optional
            except ImportError:
                injected()  # noqa: F821
            """,
        "guide.rst": "Heading\n=======\n",
        "windows.txt": b"line\r\n",
        "image.bin": b"\0\n<<<<<<< x\n",
        "latin.py": b"# coding: latin-1\nX = '\xe9'\n",
    }

    assert set(repo.compare(base, head, STATIC, expect=0).verdicts("static").values()) == {"passed"}


def test_an_old_fault_is_preexisting_even_after_a_rename(repo):
    old = "def f():\n    return missing\n" + "# padding\n" * 9

    result = repo.compare({"a.py": old}, {"a.py": None, "b.py": "X = 1\n" + old}, STATIC, expect=0)

    assert result.verdicts("static") == {"b.py": "preexisting"}


def test_a_new_fault_is_not_hidden_by_an_old_one(repo):
    finding = repo.compare({"a.py": "old\n"}, {"a.py": "old\nnew\n"}, STATIC, expect=1).findings("static")["a.py"]

    assert finding["detail"] == "line 2: undefined name new (base fails in another way)"


def test_an_unchanged_file_that_imports_a_removed_module(repo):
    base = APP | {"app/user.py": "from app.core import VALUE\n"}

    assert repo.compare(base, {"app/core.py": None}, STATIC, expect=1).verdicts("static") == {
        "app/user.py": "regressed"
    }


def test_a_clean_pick_that_imports_what_only_main_has(repo):
    repo.commit("Add a package (#1)", {"newer/__init__.py": ""})
    repo.commit("Use it (#2)", {"user.py": "import newer\n"})
    repo.pick(2)

    findings = repo.backport("validate", "--json", expect=1).findings("static")

    assert findings["user.py"]["detail"] == "line 1: imports newer, which does not exist"


def test_exclude(repo):
    head = {"data/broken.py": "def (\n", "fix.patch": "x \n", "a.py": "A = 1\n"}

    result = repo.compare({}, head, STATIC + 'exclude = ["data/", "*.patch"]\n', expect=0)

    assert result.verdicts("static") == {"a.py": "passed"}


@pytest.mark.parametrize("line", ["def gone(): ...", "gone: int = 1", "from os import sep as gone"])
def test_an_unchanged_file_that_imports_a_removed_name(repo, line):
    base = APP | {
        "app/core.py": f"VALUE = 1\n{line}\n",
        "app/user.py": "from .core import (\n    VALUE,\n    gone,\n)\n",
        "app/other.py": "from elsewhere import gone\nundefined\n",
    }

    result = repo.compare(base, {"app/core.py": "VALUE = 1\n"}, STATIC, expect=1)

    assert result.verdicts("static") == {"app/core.py": "passed", "app/user.py": "regressed"}
