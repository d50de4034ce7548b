"""One project with every way of reaching a name. Each case edits one line of it."""

import pytest

from backport_validators.python.project_layout import Layout
from backport_validators.selection import module_graph, selector
from backport_validators.selection.selector import affected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

PROJECT = {
    "pyproject.toml": """
        [project.scripts]
        my-tool = "app.cli:main"
        [project.entry-points."app.drivers"]
        usb = "app.usb:Driver"
        """,
    "app/__init__.py": """
        from . import handlers, io, shapes, tables
        from .api import load, save
        from .stars import *
        """,
    "app/io.py": """
        LIMIT = "limit"  # a comment
        def read():
            return "read", LIMIT
        def write():
            return "write"
        def unused():
            return "unused"
        def chained():
            return "chained"
        def patched():
            return "patched"
        def for_fixture():
            return "for_fixture"
        def for_autouse():
            return "for_autouse"
        def in_field():
            return "in_field"
        def in_yaml():
            return "in_yaml"
        def at_import():
            return "at_import"
        def in_newer():
            return "in_newer"
        def in_script():
            return "in_script"
        class Typed:
            kind = "typed"
        """,
    "app/api.py": """
        from .io import Typed, in_field, read
        def load(shape: Typed | None = None):
            return read(), f"{in_field()}"
        def save():
            from app import io as files
            return files.write()
        """,
    "app/stars.py": "def starred():\n    return 'starred'\n",
    "app/tables.py": """
        HANDLERS = {}
        def register(function):
            HANDLERS[function.__name__] = function
            return function
        def dispatch(name):
            return HANDLERS[name]()
        def backend(name):
            return importlib.import_module(f"app.backends.{name}")
        def drivers():
            return entry_points(group="app.drivers")
        def profile(name):
            return open(f"profiles/{name}.yaml")
        """,
    "app/handlers.py": """
        from app import tables
        @tables.register
        def ping():
            return "decorated"
        tables.HANDLERS["pong"] = "stored"
        """,
    "app/shapes.py": """
        class Shape: ...
        class Square(Shape):
            sides = "subclass"
        def every():
            return Shape.__subclasses__()
        """,
    "app/backends/disk.py": "def run():\n    return 'backend'\n",
    "app/usb.py": "class Driver:\n    name = 'driver'\n",
    "app/cli.py": "def main():\n    return 'command'\n",
    "app/lazy/__init__.py": "def __getattr__(name):\n    return getattr(import_module('.heavy', __name__), name)\n",
    "app/lazy/heavy.py": "Heavy = 'heavy'\n",
    "app/setup_env.py": "import os\nos.environ['MODE'] = 'effect'\nOTHER = 1\n",
    "app/computed.py": "from app.io import at_import\nVALUE = at_import()\nOTHER = 1\n",
    "app/newer.py": """
        from app.io import in_newer
        def first(x) but in a later Python:
            return in_newer(x)
        """,
    "app/signals.py": """
        from django.dispatch import receiver
        @receiver(1)
        def saved():
            return "signal"
        OTHER = 1
        """,
    "profiles/fast.yaml": "speed: 'profile'\n",
    "stages.yaml": "step: app.io.in_yaml\n",
    "scripts/job.py": "from app.io import in_script\nif __name__ == '__main__':\n    in_script()\n",
    "tests/conftest.py": """
        import pytest
        from app.io import for_fixture
        @pytest.fixture(name="inner")
        def _inner():
            return for_fixture()
        @pytest.fixture
        def outer(inner):
            return inner
        """,
    "tests/auto/conftest.py": "import app.io\n@pytest.fixture(autouse=True)\ndef each():\n    app.io.for_autouse()\n",
    "tests/auto/test_auto.py": "def test(): ...\n",
    "tests/test_load.py": "from app import load\ndef test(): load()\n",
    "tests/test_save.py": "import app\ndef test(): app.save()\n",
    "tests/test_star.py": "from app import *\ndef test(): starred(), io.chained()\n",
    "tests/test_chain.py": "import app\ndef test(): app.io.chained()\n",
    "tests/test_patch.py": "from app import io\ndef test(monkeypatch): monkeypatch.setattr(io, 'patched', 1)\n",
    "tests/test_parameter.py": "def test(outer): ...\n",
    "tests/test_mark.py": "@pytest.mark.usefixtures('inner')\ndef test(): ...\n",
    "tests/test_dispatch.py": "from app.tables import dispatch\ndef test(): dispatch('ping')\n",
    "tests/test_backend.py": "from app.tables import backend\ndef test(): backend('disk')\n",
    "tests/test_drivers.py": "from app.tables import drivers\ndef test(): drivers()\n",
    "tests/test_profile.py": "from app.tables import profile\ndef test(): profile('fast')\n",
    "tests/test_shapes.py": "from app.shapes import every\ndef test(): every()\n",
    "tests/test_command.py": "def test(): run('my-tool --help')\n",
    "tests/test_module.py": "def test(): run([python, '-m', 'app.cli'])\n",
    "tests/test_script.py": "def test(): run([python, ROOT / 'scripts/job.py'])\n",
    "tests/test_lazy.py": "from app.lazy import Heavy\ndef test(): Heavy\n",
    "tests/test_effect.py": "from app.setup_env import OTHER\ndef test(): OTHER\n",
    "tests/test_computed.py": "from app.computed import OTHER\ndef test(): OTHER\n",
    "tests/test_newer.py": "from app.newer import first\ndef test(): first(1)\n",
    "tests/test_signal.py": "from app.signals import OTHER\ndef test(): OTHER\n",
    "tests/test_yaml.py": "def test(): open('stages.yaml')\n",
}
# The word whose string is edited, and the tests that use it. `star` takes all of app.io.
REACHED = {
    "limit": "load star",
    "write": "save star",
    "in_field": "load star",
    "chained": "chain star",
    "patched": "patch star",
    "starred": "star",
    "typed": "star",
    "for_fixture": "parameter mark star",
    "for_autouse": "auto star",
    "in_yaml": "yaml star",
    "in_script": "script star",
    "in_newer": "newer star",
    "decorated": "dispatch",
    "stored": "dispatch",
    "subclass": "shapes",
    "backend": "backend",
    "driver": "drivers",
    "profile": "profile",
    "command": "command module",
    "heavy": "lazy",
    "effect": "effect",
    "signal": "signal",
}


@pytest.fixture
def edit(repo):
    base = repo.commit("Base", PROJECT)

    def select(old, new, *arguments):
        repo.git("reset", "--hard", base)
        head = repo.commit("Head", {path: text.replace(old, new) for path, text in PROJECT.items() if old in text})
        change = Change(Git(repo.path), base, head)
        return affected_tests(change, Layout(change.head), arguments)

    return select


def names(selection, *, witnesses=False):
    return {
        path.rpartition("test_")[2].removesuffix(".py")
        for path, why in selection.reasons.items()
        if witnesses or not why.startswith("tries the import")
    }


def test_only_the_users_of_a_name_are_chosen(edit):
    wrong = {}
    for word, tests in REACHED.items():
        quoted = next(each for each in (f'"{word}"', f"'{word}'") if each in "".join(PROJECT.values()))
        if (chosen := names(edit(quoted, '"edited"'))) != set(tests.split()):
            wrong[word] = chosen

    assert not wrong, str(wrong)


def test_reasons_give_the_chain_and_the_nearest_test_is_first(edit):
    selection = edit('"read"', '"edited"')

    assert (
        selection.reasons["tests/test_load.py"] == "uses app.api.load, which uses app.io.read, which the series changes"
    )
    assert list(selection.reasons) == selection.tests
    assert edit('"for_fixture"', "1").tests.index("tests/test_mark.py") < edit('"for_fixture"', "1").tests.index(
        "tests/test_parameter.py"
    )


def test_what_may_fail_on_import_is_imported(edit):
    assert len(edit("# a comment", "# another").tests) == 3
    assert "tests/auto/test_auto.py" in edit("def dispatch", "def dispatch_", "tests/auto").tests
    assert "computed" in names(edit('"at_import"', "1 / 0"), witnesses=True)
    # app.api imports the name, and every test imports app.api.
    assert len(edit("def in_field", "def gone").tests) == sum("/test_" in path for path in PROJECT)
    # Nothing uses `handlers`, but without it the table is empty.
    assert "dispatch" in names(edit("import handlers, io", "import io"))


def test_source_that_is_not_understood_reaches_all_its_importers(edit):
    assert names(edit("VALUE = at_import()", "VALUE = (at_import()")) == {"computed"}


def test_the_cache_spares_reading_and_may_be_damaged(edit, repo, monkeypatch):
    first = edit('"read"', '"edited"')
    read = []
    parse = module_graph.outline

    def outline(source):
        read.append(source)
        return parse(source)

    monkeypatch.setattr(module_graph, "outline", outline)

    assert edit('"read"', '"edited"', "-q") == first
    assert not read
    with monkeypatch.context() as patch:
        patch.delattr(selector, "_Selector")
        assert edit('"read"', '"edited"') == first

    for file in (repo.path / ".git/backport/cache").iterdir():
        file.write_bytes(file.read_bytes().replace(b"read", b"reed").replace(b"app.io", b"app.oi"))

    assert edit('"read"', '"edited"') == first
    assert read
