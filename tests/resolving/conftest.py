from collections.abc import Callable
from dataclasses import dataclass

import pytest

from backport.git import merge_tree
from backport.git.repository import Repository
from backport.resolving.suggestion import Suggestion, earlier_picks, suggest
from support.repo import RELEASE


@dataclass
class Outcome:
    repository: Repository
    suggestion: Suggestion
    alone: Callable[[str], Suggestion]

    def read(self, path):
        """None for a file that the suggested tree lacks."""
        shown = self.repository.git.attempt("cat-file", "blob", f"{self.suggestion.tree}:{path}")
        return None if shown.code else shown.stdout

    def text(self, path):
        return self.read(path).decode()

    def rule(self, path):
        """The rule, and the confidence that it would have if no other file conflicted."""
        assert path in self.suggestion.resolved, self.suggestion.unresolved.get(path, "It does not conflict.")
        return self.suggestion.resolved[path].rule, self.alone(path).resolved[path].confidence

    def left_out(self, path):
        return " ".join(self.suggestion.resolved[path].left_out)

    def why(self, path):
        return self.suggestion.unresolved[path]


@pytest.fixture
def diverge(repo):
    """Takes each file as main had it, as the release has it, and as the pick leaves it. None is no file."""

    def diverge(files):
        def side(number):
            texts = {path: each[number] for path, each in files.items() if not number or each[number] != each[0]}
            return {path: text for path, text in texts.items() if number or text is not None}

        repo.commit("Base", side(0))
        repo.git("branch", "--force", RELEASE)
        repo.commit("Release", side(1), on=RELEASE)
        return repo.commit("Fix (#1)", side(2))

    return diverge


@pytest.fixture
def suggested(repo):
    def suggested(source, onto=RELEASE, **options):
        repository = Repository(repo.path)
        span, onto = merge_tree.span_of(repository, source), repository.git.commit_id(onto)
        merge = merge_tree.merge(repository, span, onto)
        options["earlier"] = earlier_picks(repository, source)
        found = suggest(repository, span, onto, merge, **options)
        assert found.resolved.keys() | found.unresolved.keys() == merge.stages.keys()

        def alone(path):
            only = merge._replace(stages={path: merge.stages[path]})
            return found if only == merge or options["earlier"] else suggest(repository, span, onto, only, **options)

        return Outcome(repository, found, alone)

    return suggested


@pytest.fixture
def resolve(diverge, suggested):
    return lambda files, **options: suggested(diverge(files), **options)
