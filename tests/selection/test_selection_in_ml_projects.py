"""A project with a lazy package, registries and a shared base class. Each case edits one string of it."""

import pytest

from backport_validators.python.project_layout import Layout
from backport_validators.selection import changes, module_graph, progress
from backport_validators.selection.selector import affected_definitions, affected_tests
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

PROJECT = {
    "zoo/__init__.py": """
        import sys
        from typing import TYPE_CHECKING
        from .lazy import _LazyModule, has_torch
        _import_structure = {"loading": ["load"], "models": []}
        try:
            if not has_torch():
                raise ImportError
        except ImportError:
            pass
        else:
            _import_structure["models"].extend(["FoxModel", "OwlModel"])  # more names
        if not TYPE_CHECKING:
            sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
        """,
    "zoo/lazy.py": """
        import importlib
        def has_torch(): ...
        class _LazyModule:
            def __getattr__(self, name):
                return getattr(importlib.import_module("." + self.homes[name], self.__name__), name)
        """,
    "zoo/models/__init__.py": """
        import sys
        from ..lazy import _LazyModule
        _import_structure = {}
        _import_structure["fox"] = ["FoxModel"]
        _import_structure["owl"] = []
        _import_structure["owl"].append("OwlModel")
        sys.modules[__name__] = _LazyModule(__name__, globals()["__file__"], _import_structure)
        """,
    "zoo/models/base.py": """
        LIMIT = "limit"
        def pack():
            return "pack"
        class Base:
            def __init__(self):
                self.size = "constructor"
            def save_weights(self):
                return pack(), LIMIT
            def called_by_name(self):
                return "unnamed"
        """,
    "zoo/models/fox.py": "from .base import Base\nclass FoxModel(Base):\n    def __call__(self): return 'fox'\n",
    "zoo/models/owl.py": "from .base import Base\nclass OwlModel(Base):\n    def __call__(self): return 'owl'\n",
    "zoo/models/elk.py": "class ElkModel:\n    def __call__(self): return 'elk'\n",
    "zoo/models/yak.py": "class YakModel:\n    def __call__(self): return 'yak'\n",
    "zoo/loading.py": """
        import importlib
        MODELS = {
            "ElkForImages": ("elk", "ElkModel"),
            "YakForImages": ("yak", "YakModel"),  # more models
        }
        def load(architecture):
            module, name = MODELS[architecture]
            return getattr(importlib.import_module(f"zoo.models.{module}"), name)
        """,
    "zoo/samplers.py": """
        SAMPLERS = {}
        def register(key):
            def keep(function):
                SAMPLERS[key] = function
                return function
            return keep
        @register("greedy")
        def first():
            return "decorated"
        def last():
            return "listed"
        FALLBACKS = {"lazy": last}
        def sample(key):
            return (SAMPLERS.get(key) or FALLBACKS[key])()
        """,
    "tests/test_fox.py": "from zoo import FoxModel\ndef test(): FoxModel()()\n",
    "tests/test_owl.py": "from zoo import OwlModel\ndef test(): OwlModel()()\n",
    "tests/test_save.py": "from zoo import OwlModel\ndef test(): OwlModel().save_weights()\n",
    "tests/test_elk.py": "from zoo import load\ndef test(): load('ElkForImages')()()\n",
    "tests/test_hub.py": "from zoo import load\ndef test(config): load(config.architecture)()()\n",
    "tests/test_greedy.py": "from zoo.samplers import sample\ndef test(): sample('greedy')\n",
    "tests/test_lazy.py": "from zoo.samplers import sample\ndef test(): sample('lazy')\n",
}


@pytest.fixture
def edit(repo):
    base = repo.commit("Base", PROJECT)

    def change(old, new="'edited'"):
        edited = {path: text.replace("'", '"').replace(old, new) for path, text in PROJECT.items()}
        head = repo.commit("Head", {path: text for path, text in edited.items() if new in text})
        change = Change(Git(repo.path), base, head)
        return change, Layout(change.head)

    return change


def names(selection):
    using = (path for path, why in selection.reasons.items() if not why.startswith("tries the import"))
    return [path.rpartition("test_")[2].removesuffix(".py") for path in using]


@pytest.mark.parametrize(
    ("old", "naming", "looking_up"),
    [
        ('return "fox"', "fox", "elk hub"),
        ('return "elk"', "elk", "hub"),
        ('return "decorated"', "greedy", "lazy"),
        ('return "listed"', "lazy", "greedy"),
        ('return "pack"', "save", "fox owl elk hub"),
        ('self.size = "constructor"', "fox owl save", "elk hub"),
        ('return "unnamed"', "fox owl save", "elk hub"),
    ],
)
def test_those_that_name_the_change_are_chosen_and_those_that_may_look_it_up_come_last(edit, old, naming, looking_up):
    change = edit(old, "return 'edited'")

    first, everything = names(affected_tests(*change)), names(affected_tests(*change, with_lookups=True))

    assert sorted(first) == sorted(naming.split())
    assert everything[: len(first)] == first
    assert set(everything[len(first) :]) >= set(looking_up.split())


def test_if_no_test_names_the_change_those_that_may_look_it_up_are_chosen_at_once(edit):
    assert "hub" in names(affected_tests(*edit('return "yak"', "return 1")))


def test_an_edited_entry_reaches_every_user_of_its_table_since_coverage_cannot_vouch_for_it(edit):
    assert sorted(names(affected_tests(*edit('("elk", "ElkModel")', '("moose", "ElkModel")')))) == ["elk", "hub"]


def test_an_entry_that_moves_to_the_next_table_reaches_the_users_of_both(repo):
    tests = {f"test_{name}.py": f"from tables import {name}\ndef test(): {name}\n" for name in "AB"}
    base = repo.commit("Base", tests | {"tables.py": "A = {'x': int, 'y': str}\nB = {}\n"})
    change = Change(Git(repo.path), base, repo.commit("Head", {"tables.py": "A = {'x': int}\nB = {'y': str}\n"}))

    assert sorted(names(affected_tests(change, Layout(change.head)))) == ["A", "B"]


def test_a_new_model_reaches_only_its_own_test(repo):
    base = repo.commit("Base", PROJECT)
    head = repo.commit(
        "Add a model",
        {
            "zoo/__init__.py": PROJECT["zoo/__init__.py"].replace("])  # more names", ', "CatModel"])'),
            "zoo/loading.py": PROJECT["zoo/loading.py"].replace("# more models", '"Cat": ("cat", "CatModel"),'),
            "zoo/models/cat.py": "class CatModel: ...\n",
            "tests/test_cat.py": "from zoo import load\ndef test(): load('Cat')\n",
        },
    )
    change = Change(Git(repo.path), base, head)

    assert names(affected_tests(change, Layout(change.head))) == ["cat"]


def test_only_files_that_can_mention_the_change_are_parsed(edit, monkeypatch):
    parsed, parse = [], module_graph.outline

    def outline(source):
        parsed.append(source)
        return parse(source)

    monkeypatch.setattr(module_graph, "outline", outline)
    affected_tests(*edit('return "fox"', "return 1"))

    assert any(b"FoxModel()()" in source for source in parsed)
    assert not any(b"SAMPLERS" in source or b"class OwlModel" in source for source in parsed)


def test_a_changed_file_is_outlined_once_for_each_side(edit, monkeypatch):
    parsed, parse = [], changes.outline

    def outline(source, **options):
        parsed.append(source)
        return parse(source, **options)

    monkeypatch.setattr(changes, "outline", outline)
    change, layout = edit('return "fox"', "return 1")
    affected_tests(change, layout)
    affected_definitions(change, layout, importing=change.paths)

    assert len(parsed) == len(set(parsed)) == 2


def test_a_long_selection_says_how_far_it_is(repo, monkeypatch):
    tests = {f"test_{number}.py": f"from core import run\ndef test_{number}(): run()\n" for number in range(40)}
    base = repo.commit("Base", tests | {"core.py": "def run(): 1\n"})
    change, said = Change(Git(repo.path), base, repo.commit("Head", {"core.py": "def run(): 2\n"})), []
    monkeypatch.setattr(progress, "FIRST_SILENCE", 0)

    with progress.announcing(said.append):
        affected_tests(change, Layout(change.head))

    assert said[0] == "choosing tests, 30 files read so far"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('return "pack"', "return 1", {"zoo/models/base.py": {"pack"}}),
        ('LIMIT = "limit"', "LIMIT = 1", {"zoo/models/base.py": {"Base.save_weights"}, "zoo/loading.py": {"load"}}),
    ],
)
def test_the_functions_that_a_trace_is_asked_about(edit, old, new, expected):
    assert affected_definitions(*edit(old, new)) == expected


def test_a_trace_is_asked_about_each_module_whose_import_acts_otherwise(edit):
    found = affected_definitions(*edit('LIMIT = "limit"', 'LIMIT = "limit"\n        print()'))

    assert "<import>" in found["zoo/models/base.py"] & found["zoo/models/fox.py"]


def test_a_new_method_concerns_all_who_have_the_class_since_no_trace_knows_it(edit):
    found = affected_definitions(*edit('def __call__(self): return "fox"', "def __init__(self): ..."))

    assert found["tests/test_fox.py"] == {"test"}
    assert "tests/test_owl.py" not in found
