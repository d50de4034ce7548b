"""A pick that git could not finish, and a candidate for its resolution."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from backport.git.merge_tree import Merge, one_sided, span_of
from backport.git.repository import Repository
from backport.resolving.base.context import ConflictContext
from backport.resolving.base.proposal import describe_lines, describe_losses
from backport.resolving.suggestion import Resolution, Suggestion
from backport_evidence.model.backport import AGENT, Step
from backport_evidence.model.warnings import PickWarning, WarningKind
from backport_evidence.text import first_few
from backport_validators.python.project_layout import PYTEST_FILES, Layout
from backport_validators.system.git_trees import Tree

MAIN_LINES = "main-lines"


class Candidate(NamedTuple):
    name: str  # for messages, such as "the suggestion"
    suggestion: Suggestion
    warnings: tuple[PickWarning, ...] = ()  # Each has the path of a file that the candidate writes.

    @property
    def changes_tests(self) -> bool:
        return any(warning.kind == WarningKind.TESTS_CHANGED for warning in self.warnings)


class ConflictedPick:
    """`step` has the causes and the suggestions, and `suggested` is the merged tree with those."""

    def __init__(self, repository: Repository, step: Step, head: str, merge: Merge, suggested: str) -> None:
        self.repository, self.git = repository, repository.git
        self.step, self.head, self.merge = step, head, merge
        self.span = span_of(repository, step.commit_to_pick)
        self.context = ConflictContext(self.git, self.span, head, merge)
        self.layout = Layout(self.context.source)
        offered = ((conflict.path, conflict.suggestion) for conflict in step.conflicts)
        resolved = {path: Resolution(it.rule, it.confidence, it.left_out, it.elsewhere) for path, it in offered if it}
        unresolved = {conflict.path: conflict.why_none for conflict in step.conflicts if not conflict.suggestion}
        self.suggestion = Suggestion(suggested, resolved, unresolved)

    @cached_property
    def unresolved_tree(self) -> str:
        """What git merged by itself, with the release's side of each conflict."""
        return self.with_release_side(self.merge.tree, self.merge.stages)

    def with_release_side(self, tree: str, paths: Collection[str]) -> str:
        return one_sided(self.git, tree, {path: self.merge.stages[path] for path in paths}, "ours")

    def written_by(self, tree: str) -> list[str]:
        """Returns the conflicted files, and any other that `tree` has otherwise than git merged it."""
        return sorted({*self.merge.stages, *self.repository.changed_between(self.merge.tree, tree)})

    def candidate(
        self, name: str, rule: str, tree: str, kept: Mapping[str, Resolution], left: Collection[str] = ()
    ) -> Candidate:
        """Describes a tree. Conflicts in `kept` are as suggested, those `left` are open, and `rule` made the rest."""
        result = Tree(self.git, tree)
        known = {*left, *kept, *(path for resolution in kept.values() for path in resolution.elsewhere)}
        made = [path for path in self.written_by(tree) if path not in known]
        elsewhere = [path for path in made if path not in self.merge.stages]
        resolved = dict(kept)
        for path in (path for path in made if path in self.merge.stages):
            # The first of them carries the files that had no conflict.
            others = () if len(resolved) > len(kept) else tuple(elsewhere)
            losses = (loss for file in (path, *others) for loss in self._losses(file, result))
            resolved[path] = Resolution(rule, "low", tuple(losses), others)
        warnings = [warning for path in made for warning in self._test_warnings(path, result)]
        if rule == AGENT:
            warnings += self._outside_edits(elsewhere)
        elif rule == MAIN_LINES:
            warnings += [warning for path in made for warning in self._main_lines(path, result)]
        unresolved = {path: self.suggestion.unresolved[path] for path in left}
        return Candidate(name, Suggestion(tree, resolved, unresolved), tuple(warnings))

    def _losses(self, path: str, result: Tree) -> tuple[str, ...]:
        if self.layout.supports_tests(path):
            return ()  # `_test_warnings` has them.
        return describe_losses(path, self.context.versions(path), self.context.text(result.files.get(path)) or "")

    def _lines(self, path: str, result: Tree) -> tuple[Counter[str], Counter[str], Counter[str]]:
        """Returns a file's lines as the release and the pick's own change would have them, on main, and in `result`."""
        texts = (*self.context.versions(path), self.context.text(result.files.get(path)) or "")
        base, release, source, made = (Counter(filter(None, map(str.strip, text.splitlines()))) for text in texts)
        return (release - (base - source)) + (source - base), source, made

    def _test_warnings(self, path: str, result: Tree) -> Iterator[PickWarning]:
        """Warns of every line that a test loses or gains, since there is no telling which of them weaken it."""
        faults = []
        if self.layout.supports_tests(path):
            expected, source, made = self._lines(path, result)
            if lost := list((expected - made).elements()):
                faults.append(f"lacks {describe_lines(lost)}")
            if new := list((made - (expected | source)).elements()):
                faults.append(f"gains {describe_lines(new)}, which neither branch has")
        elif path in PYTEST_FILES:
            known = Layout(self.context.release).pytest_settings, self.layout.pytest_settings
            faults += [] if Layout(result).pytest_settings in known else ["changes pytest's settings"]
        if faults:
            message = f"The resolution may weaken the tests: {path} {' and '.join(faults)}."
            yield PickWarning(WarningKind.TESTS_CHANGED, message, path=path)

    def _outside_edits(self, paths: Collection[str]) -> Iterator[PickWarning]:
        changed_between = self.repository.changed_between
        own = {*changed_between(*self.span), *changed_between(self.head, self.merge.tree)}
        if outside := [path for path in paths if path not in own]:
            message = f"The agent edited outside the pick's files: {first_few(outside, 20)}."
            yield PickWarning(WarningKind.OUTSIDE_EDITS, message, path=outside[0])

    def _main_lines(self, path: str, result: Tree) -> Iterator[PickWarning]:
        expected, _, made = self._lines(path, result)
        if brought := list((made - expected).elements()):
            message = f"{path} also takes {describe_lines(brought)} from main, which is no part of the pick."
            yield PickWarning(WarningKind.BROUGHT_ALONG, message, path=path)
