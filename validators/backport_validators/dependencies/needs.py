"""Decides which of the dependencies that a series changes a side needs, and which of those the environment lacks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import dirname

from packaging.requirements import Requirement

from backport_validators.dependencies.declarations import Declaration, Role, is_tooling, listed_requirements, words_of
from backport_validators.dependencies.declared import Declared, DependencyChanges
from backport_validators.dependencies.installed import Installed
from backport_validators.system.git_trees import Tree

# Projects often keep these in one list with what their code needs.
_TOOLS = re.compile(
    r"(?:sphinx|mkdocs|flake8|pylint|mypy|types|tox|myst)(?:contrib)?(?:-.*)?|.*-stubs|ruff|black|isort|pyright|ty"
    r"|pre-commit|nox|twine|build|wheel|pip|pip-tools|uv|towncrier|codespell|bandit|yapf|codecov|coveralls|furo"
)
_PLATFORMS = {"cpu", "cuda", "rocm", "xpu", "npu", "tpu", "hpu", "neuron", "musa", "mps"}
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
        self._used: set[str] | None = None
        self.own = [each for each in listed_requirements(own).declarations if installed.applies(each.requirement)]
        self.changed: list[Declaration] = []
        self.declared: list[Declaration] = []  # all that holds here, changed or not
        if changes:
            declared = Declared(tree)
            left_out = {*declared.projects, *(each.name for each in self.own)}
            self.declared = [each for each in declared.declarations if each.name not in left_out and self._holds(each)]
            self._on_base = {each.name for each in changes.base.declarations}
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
        return not (is_elsewhere or is_tool(declaration)) and self._installed.applies(declaration.requirement)

    def _that_count(self, changed: list[Declaration]) -> Iterator[Declaration]:
        by_name = defaultdict(list)
        for declaration in sorted(changed, key=lambda each: each.role.value):
            by_name[declaration.name].append(declaration)
        for declarations in by_name.values():
            if all(self._installed.meets(each.requirement) for each in declarations):
                yield from declarations
                continue
            counted = list(filter(self._counts, declarations))
            # No environment has two versions, so pins that differ are alternatives.
            pins = [each for each in counted if exact_version(each.requirement) and each.role is not Role.REQUIRED]
            yield from (each for each in counted if each not in pins)
            if not any(exact_version(each.requirement) for each in counted if each not in pins):
                yield from sorted(pins, key=lambda each: not self._installed.meets(each.requirement))[:1]

    def _counts(self, declaration: Declaration) -> bool:
        name, role = declaration.name, declaration.role
        if role is Role.REQUIRED:
            return True
        if name in self._installed.packages:
            return role is Role.OPTIONAL or self._is_used(name)
        return role is Role.TESTING and name not in self._on_base and self._is_used(name)

    def _is_used(self, name: str) -> bool:
        """Whether the code imports the package, or needs one that depends on it. pytest loads its plugins unasked."""
        if self._used is None:
            installed, imported = self._installed, _imported_modules(self._tree)
            names = [name for name in installed.packages if _is_pytest(name) or installed.modules(name) & imported]
            wanted = (each.requirement for each in self.declared if each.role in (Role.REQUIRED, Role.OPTIONAL))
            self._used = installed.with_dependencies([*map(Requirement, names), *wanted])
            self._used |= {module.lower().replace("_", "-") for module in imported}
        return _is_pytest(name) or not self._used.isdisjoint((name, re.sub(r"^(?:python-|py)", "", name)))


def exact_version(requirement: Requirement) -> str:
    exact = (clause.version for clause in requirement.specifier if clause.operator in ("==", "==="))
    return next((version for version in exact if "*" not in version), "")


def _is_pytest(name: str) -> bool:
    return name.partition("-")[0] == "pytest"


def _imported_modules(tree: Tree) -> set[str]:
    found = tree.git.run("grep", "--no-color", "-z", "-I", "-o", "-E", _IMPORT, tree.commit, "--", ":/*.py", ok=(0, 1))
    hits = (line.removeprefix(f"{tree.commit}:").split("\0") for line in found.text.splitlines())
    return {hit[-1].split()[-1] for hit in hits if not is_tooling(dirname(hit[0]).partition("/")[0])}
