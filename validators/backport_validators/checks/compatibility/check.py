"""The settings of the `compatibility` kind, and the verdict for each thing that its parts find."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial

from backport_evidence.model.run import Finding, SeriesStep, Verdict
from backport_validators.api.check import ChangeCheck, Contexts
from backport_validators.checks.compatibility.broken_code import BrokenCode
from backport_validators.checks.compatibility.causes import Causes
from backport_validators.checks.compatibility.dependencies import changed_dependencies
from backport_validators.checks.compatibility.incompatibility import Incompatibility, Search, Severity
from backport_validators.checks.compatibility.interface.search import interface_changes
from backport_validators.checks.compatibility.wheel.review import wheel_faults

_VERDICTS = {
    Severity.NOTE: Verdict.PASSED,
    Severity.CHANGED: Verdict.PASSED,
    Severity.BROKEN: Verdict.REGRESSED,
    Severity.UNCHECKED: Verdict.SKIPPED,
    Severity.SKIPPED: Verdict.SKIPPED,
    Severity.NOT_RUN: Verdict.NOT_RUN,
}
_WHEN_STRICT = {Severity.CHANGED: Severity.BROKEN, Severity.UNCHECKED: Severity.NOT_RUN}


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
        findings = [self._finding(head.name, found, search, causes) for found, search in self._found(contexts, steps)]
        if any(finding.verdict is not Verdict.SKIPPED for finding in findings):
            return findings
        return [Finding(head.name, head.name, Verdict.PASSED), *findings]

    def _found(
        self, contexts: Contexts, steps: Sequence[SeriesStep]
    ) -> Iterator[tuple[Incompatibility, Search | None]]:
        """Yields what the parts find, each with the search that can find it again at another commit."""
        project = contexts("head").project
        git, roots = project.change.base.git, project.layouts["head"].source
        sources = [source for step in steps for source in step.sources if git.commit_id(f"{source}^")]
        flags = partial(interface_changes, python=project.interpreter.executable)
        searches: list[Search] = [BrokenCode(sources, roots), flags, changed_dependencies]
        if any(path.endswith(".py") for path in project.change.paths):
            from backport_validators.checks.compatibility.python_api.search import ApiChanges

            searches.append(ApiChanges(project.layouts["base"], self.public, roots))
        for search in searches:
            yield from ((found, search) for found in search(project.change))
        yield from ((found, None) for found in wheel_faults(contexts, self.wheel))

    def _finding(self, check: str, found: Incompatibility, search: Search | None, causes: Causes) -> Finding:
        severity, detail = found.severity, found.detail
        patterns = (name for name in self.accept if fnmatchcase(found.id, name.replace("[", "[[]")))
        if accepted := next(patterns, None):
            severity, detail = Severity.NOTE, f"{detail} Accepted: {self.accept[accepted]}"
        elif self.strict:
            severity = _WHEN_STRICT.get(severity, severity)
        caused_by = causes.of(found, search) if self.blame else ()
        warning = severity in _WHEN_STRICT
        return Finding(check, found.id, _VERDICTS[severity], detail, found.output, warning=warning, caused_by=caused_by)
