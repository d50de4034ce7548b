import pytest

from backport_validators.dependencies.version_bump import only_bumps_version
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

INIT = '__version__ = "1.2.0"\n'
PROJECT = '[project]\nversion = "1.2.0"\n'
BUMP = {"shop/__init__.py": INIT.replace("2.0", "2.1"), "pyproject.toml": PROJECT.replace("2.0", "2.1")}
PIN = '[tool.poetry.dependencies.torch]\nversion = "1.2.0"\n'


def is_bump(repo, before, after, configuration=""):
    base = repo.commit("Before", {"shop/__init__.py": INIT, "pyproject.toml": PROJECT} | before)
    return only_bumps_version(Change(Git(repo.path), base, repo.commit("After", after)), configuration)


def test_a_version_that_is_only_reported_or_compared_with_later_ones_is_no_code(repo):
    reads = """
        from shop import __version__
        AGENT = {"shop": __version__}
        if version.parse(__version__) >= version.parse("1.3.0"):
            SHAPE = (1, 2)
        MAJOR = int(torch.__version__[0])
        """
    assert is_bump(repo, {"shop/use.py": reads}, BUMP | {"CHANGELOG.md": "## 1.2.1\n"})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, BUMP | {"shop/model.py": "STEPS = 2\n"}),
        ({}, {"shop/__init__.py": '__version__ = "1.2.1"; STEPS = 2\n'}),
        ({}, {"shop/__init__.py": '__version__ = "1.2.1rc1"\n'}),
        ({"pyproject.toml": PIN}, {"pyproject.toml": PIN.replace("2.0", "2.1")}),
        ({"shop/model.py": 'version = "1.2.0"\n'}, {"shop/model.py": 'version = "1.2.1"\n'}),
        ({"shop/model.py": 'deprecate("steps", "1.2.1")\n'}, BUMP),
        ({"shop/model.py": "NEW = version_info >= (1, 2, 1)\n"}, BUMP),
        ({"shop/model.py": "PROMPT = prefix + shop.__version__\n"}, BUMP),
        ({"shop/model.py": 'version_info = map(int, __version__.split("."))\n'}, BUMP),
        ({"shop/model.py": "STRICT = version.parse(__version__).micro > 0\n"}, BUMP),
        ({"shop/model.py": "CHECKS = version.parse(__version__).is_devrelease\n"}, BUMP),
        ({"shop/model.py": 'if __version__.endswith(".0"): use_old_version()\n'}, BUMP),
        ({"weights/1.2.0/config.json": "{}"}, BUMP),
    ],
)
def test_anything_that_may_act_on_the_number_or_comes_with_it_is_code(repo, before, after):
    assert not is_bump(repo, before, after)


def test_a_check_that_expects_the_version_counts_too(repo):
    assert not is_bump(repo, {}, BUMP, 'expect = { text = "shop 1.2.0" }')
