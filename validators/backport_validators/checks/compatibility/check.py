"""The settings of the `compatibility` kind, and the parts that it runs."""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from backport_evidence.model.run import Finding, SeriesStep
from backport_evidence.verdicts.compatibility import Incompatibility, judge_incompatibilities
from backport_validators.api.check import ChangeCheck, Contexts
from backport_validators.checks.compatibility.broken_code import BrokenCode
from backport_validators.checks.compatibility.causes import Causes, Search
from backport_validators.checks.compatibility.dependencies import changed_dependencies
from backport_validators.checks.compatibility.interface.search import interface_changes
from backport_validators.checks.compatibility.wheel.review import wheel_faults
from backport_validators.python.project_layout import Layout
from backport_validators.system.git_trees import Change


class CompatibilityCheck(ChangeCheck, frozen=True):
    """Reports changes to the API, flags, variables, routes and dependencies, code that cannot work, and a bad wheel."""

    #: These modules and names are the Python API, such as `["shop", "shop_client.Client"]`, with everything in them
    #: that has no leading underscore. The default is what the project exports or documents.
    public: tuple[str, ...] = ()
    #: These findings are meant, for these reasons, as in `{ "shop.total(tax)" = "The old default was the bug." }`.
    #: A `*` matches any text.
    accept: dict[str, str] = {}
    strict: bool = False  #: With `true`, what would be a warning blocks, unless it is accepted.
    #: By default the wheel is built if the series can have altered it, and that is quick and needs no download. With
    #: `true` it is always built, and what cannot be checked is `not-run`. With `false` it never is.
    wheel: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, reason in self.accept.items():
            if not reason.strip():
                raise ValueError(f"`accept` gives no reason for '{name}'")

    def review(self, contexts: Contexts, steps: Sequence[SeriesStep]) -> list[Finding]:
        head = contexts("head")
        causes = Causes(head.project.change, steps)
        found = ((each, causes.of(each, search) if self.blame else ()) for each, search in self._found(contexts, steps))
        return judge_incompatibilities(head.name, found, self.accept, strict=self.strict)

    def promise_searches(self, change: Change, base: Layout, python: Path = Path(sys.executable)) -> list[Search]:
        """Returns the searches for what users rely on: flags, variables and routes, dependencies, and the API."""
        searches: list[Search] = [partial(interface_changes, python=python), changed_dependencies]
        if any(path.endswith(".py") for path in change.paths):
            from backport_validators.checks.compatibility.python_api.search import ApiChanges

            searches.append(ApiChanges(base, self.public, base.source))
        return searches

    def _found(
        self, contexts: Contexts, steps: Sequence[SeriesStep]
    ) -> Iterator[tuple[Incompatibility, Search | None]]:
        """Yields what the parts find, each with the search that can find it again at another commit."""
        project = contexts("head").project
        git, roots = project.change.base.git, project.layouts["head"].source
        sources = [source for step in steps for source in step.sources if git.commit_id(f"{source}^")]
        promises = self.promise_searches(project.change, project.layouts["base"], project.interpreter.executable)
        searches: list[Search] = [BrokenCode(sources, roots), *promises]
        for search in searches:
            yield from ((found, search) for found in search(project.change))
        yield from ((found, None) for found in wheel_faults(contexts, self.wheel))
