"""Which changed dependencies keep the project's code from running."""

import pytest

from backport_validators.dependencies.declared import dependency_changes
from backport_validators.dependencies.installed import Installed
from backport_validators.dependencies.needs import Needs
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change

LOCK = "[[package]]\nname = '{}'\nversion = '{}'\n"
EXTRA = "[project.optional-dependencies]\nfast = ['{}']"


@pytest.mark.parametrize(
    ("path", "before", "after", "unmet"),
    [
        ("requirements.txt", "lib>=0.5", "lib>=2", ["head lib>=2"]),
        ("requirements.txt", "lib==0.5", "lib==1.0", ["base lib==0.5"]),
        ("requirements.txt", "absent", "", ["base absent"]),
        ("requirements.txt", "absent\nlib", "absent\nlib>=1", []),
        ("requirements.txt", "lib", "lib[more]", ["head lib[more]"]),
        ("requirements.txt", "lib", "lib @ https://files.test/lib.zip", ["head lib @ https://files.test/lib.zip"]),
        ("requirements.txt", "", "torch==2.1.0\nearly>=2", []),
        ("requirements.txt", "", "torch==2.1.0+cu121", ["head torch==2.1.0+cu121"]),
        ("requirements.txt", "", "absent; python_version > '3.9'", []),
        ("requirements.txt", "", "absent; python_version == '3.9'", ['head absent; python_version == "3.9"']),
        ("requirements.txt", "ruff==1.0", "ruff==2.0", []),
        ("server/requirements.txt", "", "absent", ["head absent"]),
        ("docs/requirements.txt", "lib==1.0", "lib==2.0", []),
        ("examples/a/requirements.txt", "", "absent", []),
        ("requirements/lint.txt", "lib==1.0", "lib==2.0", []),
        ("requirements/rocm.txt", "torch", "torch==3", []),
        ("requirements/cpu.txt", "torch", "torch==3", ["head torch==3"]),
        ("requirements-dev.txt", "unused==1.0", "unused==2.0", []),
        ("requirements-dev.txt", "lib==1.0", "lib==2.0", ["head lib==2.0"]),
        ("tests/requirements.txt", "", "lazy\nabsent\npytest-new", ["head lazy", "head pytest-new"]),
        ("tests/requirements.txt", "lazy==1", "lazy==2", []),
        ("pyproject.toml", "", EXTRA.format("lazy"), []),
        ("pyproject.toml", "", EXTRA.format("unused>=2"), ["head unused>=2"]),
        ("pyproject.toml", "", "[project]\nname = 'Mine'\ndependencies = ['mine[fast]']", []),
        ("pyproject.toml", "", "[build-system]\nrequires = ['lib>=2']", []),
        ("setup.py", "", "_deps = ['absent', 'lazy']\nsetup(install_requires=[deps['absent']])", ["head absent"]),
        ("uv.lock", LOCK.format("below", 1), LOCK.format("below", 2), ["head below==2"]),
        ("uv.lock", LOCK.format("unused", 1), LOCK.format("unused", 2), []),
        ("uv.lock", LOCK.format("lazy", 1), LOCK.format("lazy", 2), []),
        ("uv.lock", "", LOCK.format("lib", 2) + LOCK.format("lib", 1), []),
    ],
)
def test_what_is_unmet(repo, environment, path, before, after, unmet):
    environment.install("lib", "1.0", "below", "absent; extra == 'more'")
    for name, version in {"below": "1", "unused": "1.0", "ruff": "1.0", "torch": "2.1.0+cpu", "early": "3rc1"}.items():
        environment.install(name, version)
    code = {"app.py": "import lib\ndef f():\n    import lazy\n", "docs/conf.py": "import unused"}
    change = Change(Git(repo.path), repo.commit("Base", {path: before, **code}), repo.commit("Head", {path: after}))
    installed = Installed([str(environment.site_packages)], {"python_version": "3.9"})

    sides = {"base": change.base, "head": change.head}
    needs = {side: Needs(tree, dependency_changes(change), installed, "cpu", ()) for side, tree in sides.items()}

    assert [f"{side} {each.text}" for side in sides for each in needs[side].unmet] == unmet
