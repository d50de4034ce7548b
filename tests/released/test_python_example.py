"""The one documented Python example. Its import paths are released, so they must not follow a module that moves."""

from backport.picking import forecast
from backport.repository import Repository
from backport.resolving.suggestion import earlier_picks, suggest
from support.repo import RELEASE


def test_suggesting_a_resolution(repo):
    repo.commit("Add limits", {"limits.py": "LOW = 1\nHIGH = 1\n", "mode.py": "MODE = 1\n"})
    repo.git("branch", "--force", RELEASE)
    onto = repo.commit("Release", {"limits.py": "LOW = 2\nHIGH = 1\n", "mode.py": "MODE = 2\n"}, on=RELEASE)
    source = repo.commit("Fix (#1)", {"limits.py": "LOW = 1\nHIGH = 3\n", "mode.py": "MODE = 3\n"})
    repository = Repository(repo.path)
    span = forecast.span_of(repository, source)

    merge = forecast.merge(repository, span, onto)
    suggestion = suggest(repository, span, onto, merge, earlier=earlier_picks(repository, source))

    assert repo.git("show", f"{suggestion.tree}:limits.py") == "LOW = 2\nHIGH = 3"
    assert (suggestion.resolved["limits.py"].rule, list(suggestion.unresolved)) == ("own-lines", ["mode.py"])
