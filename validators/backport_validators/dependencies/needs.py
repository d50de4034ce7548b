"""Decides which of the dependencies that a series changes a side needs, and which of those the environment lacks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from packaging.requirements import Requirement

from backport_validators.dependencies.declarations import (
    Declaration,
    Role,
    in_tooling_folder,
    listed_requirements,
    words_of,
)
from backport_validators.dependencies.declared import Declared, DependencyChanges
from backport_validators.dependencies.installed import Installed
from backport_validators.system.git_trees import Tree

# Projects often keep these in one list with what their code needs.
_TOOLS = re.compile(
    r"(?:sphinx|mkdocs|flake8|pylint|mypy|types|tox|myst)(?:contrib)?(?:-.*)?|.*-stubs|ruff|black|isort|pyright|ty"
    r"|pre-commit|nox|twine|build|wheel|pip|pip-tools|uv|towncrier|codespell|bandit|yapf|codecov|coveralls|furo"
    r"|coverage|pytest-(?:cov|xdist)|cibuildwheel|pydocstyle|pycodestyle|pyupgrade|hatch|poetry|pdm"
)
_PLATFORMS = {"cpu", "cuda", "rocm", "xpu", "npu", "tpu", "hpu", "neuron", "musa", "mps"}
_TOOL_FILES = ("setup.py", "noxfile.py", "toxfile.py", "tasks.py")
_IMPORT = r"^[[:space:]]*(import|from)[[:space:]]+[[:alnum:]_]+"


def is_tool(declaration: Declaration) -> bool:
    """Whether it is for docs, linting or CI. What a package's own metadata requires never is."""
    is_published = declaration.role is Role.REQUIRED and declaration.path.endswith((".toml", ".cfg", ".py"))
    return declaration.role is Role.TOOLING or (bool(_TOOLS.fullmatch(declaration.name)) and not is_published)


class Needs:
    """What one commit needs of an environment. `own` are a check's `requirements`, which outrank the project's."""

    def __init__(
        self, tree: Tree, changes: DependencyChanges | None, installed: Installed, platform: str, own: Sequence[str]
    ) -> None:
        self._tree, self._installed, self._platform = tree, installed, platform
        self.own = [each for each in listed_requirements(own).declarations if installed.applies(each.requirement)]
        self.changed: list[Declaration] = []
        self.declared: list[Declaration] = []  # all that holds here, changed or not
        self.projects: set[str] = set()  # the names of the project's own packages
        if changes:
            declared = Declared(tree)
            self.projects.update(declared.projects)
            left_out = {*self.projects, *(each.name for each in self.own)}
            self.declared = [each for each in declared.declarations if each.name not in left_out and self._holds(each)]
            # The environment may lack these for good reason: it did before the series, or they are optional.
            self._dispensable = {each.name for each in changes.base.declarations}
            self._dispensable.update(each.name for each in declared.declarations if each.role is Role.OPTIONAL)
            holding = set(self.declared)
            self.changed = list(self._that_count([each for each in changes.among(declared) if each in holding]))

    @property
    def unmet(self) -> list[Declaration]:
        """The changed declarations that the environment does not meet."""
        return [each for each in self.changed if not self._installed.meets(each.requirement)]

    @property
    def to_install(self) -> list[Declaration]:
        return [*(each for each in self.own if not self._installed.meets(each.requirement)), *self.unmet]

    def _holds(self, declaration: Declaration) -> bool:
        """Whether it is meant for this interpreter and this hardware."""
        platforms = _PLATFORMS.intersection(words_of(declaration.place))
        is_elsewhere = platforms and self._platform not in platforms and declaration.role is not Role.REQUIRED
        return (
            not is_elsewhere
            and declaration.role is not Role.TOOLING
            and self._installed.applies(declaration.requirement)
        )

    def _that_count(self, changed: list[Declaration]) -> Iterator[Declaration]:
        by_name = defaultdict(list)
        for declaration in sorted(changed, key=lambda each: each.role.value):
            by_name[declaration.name].append(declaration)
        for declarations in by_name.values():
            if all(self._installed.meets(each.requirement) for each in declarations):
                yield from (each for each in declarations if not is_tool(each))
                continue
            counted = list(filter(self._counts, declarations))
            # No environment has two versions, so pins that differ are alternatives.
            pins = [each for each in counted if exact_version(each.requirement) and each.role is not Role.REQUIRED]
            yield from (each for each in counted if each not in pins)
            if not any(exact_version(each.requirement) for each in counted if each not in pins):
                yield from sorted(pins, key=lambda each: not self._installed.meets(each.requirement))[:1]

    def _counts(self, declaration: Declaration) -> bool:
        name, role = declaration.name, declaration.role
        if is_tool(declaration):
            return name in self._imported
        if any(each.name == name and each.role is Role.REQUIRED for each in self.declared):
            return True
        if name in self._installed.packages:
            return role is Role.OPTIONAL or self._is_used(name)
        return name not in self._dispensable and self._is_used(name)

    def _is_used(self, name: str) -> bool:
        """Whether the code imports the package, or needs one that depends on it. pytest loads its plugins unasked."""
        if name in self._installed.packages:
            return name in self._used
        return _is_pytest(name) or not self._imported.isdisjoint((name, re.sub(r"^(?:python-|py)", "", name)))

    @cached_property
    def _used(self) -> set[str]:
        installed = self._installed
        imported = (name for name in installed.packages if self._imported & set(map(_as_name, installed.modules(name))))
        roots = [Requirement(name) for name in (*imported, *filter(_is_pytest, installed.packages))]
        roots += [each.requirement for each in self.declared if each.role in (Role.REQUIRED, Role.OPTIONAL)]
        return installed.with_dependencies(root for root in roots if not _TOOLS.fullmatch(root.name))

    @cached_property
    def _imported(self) -> set[str]:
        """The top-level modules that the code and the tests import, spelt like packages."""
        git, commit = self._tree.git, self._tree.commit
        found = git.run("grep", "--no-color", "-z", "-I", "-o", "-E", _IMPORT, commit, "--", ":/*.py", ok=(0, 1)).text
        hits = (line.removeprefix(f"{commit}:").split("\0") for line in found.splitlines())
        own = (hit for hit in hits if not (in_tooling_folder(hit[0].partition("/")[0] + "/") or hit[0] in _TOOL_FILES))
        return {_as_name(hit[-1].split()[-1]) for hit in own}


def exact_version(requirement: Requirement) -> str:
    exact = (clause.version for clause in requirement.specifier if clause.operator in ("==", "==="))
    return next((version for version in exact if "*" not in version), "")


def _is_pytest(name: str) -> bool:
    return name.partition("-")[0] == "pytest"


def _as_name(module: str) -> str:
    return module.lower().replace("_", "-")
