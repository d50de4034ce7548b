"""Whether a candidate is on a branch already, by the look-up and the test that a pick uses."""

from collections.abc import Mapping

from backport.analysis.already_applied import detector
from backport.git.pr_refs import parse_refs
from backport.picking.pr_lookup import Lookup
from backport.picking.pr_search import Candidate, Chooser
from backport_evidence.errors import BackportError


class Whereabouts:
    def __init__(self, chooser: Chooser, heads: Mapping[str, str]) -> None:
        """`heads` are the targets' commits, by name. With none, a candidate's labels name its targets."""
        self._chooser, self._heads = chooser, heads
        source = chooser.source
        self._lookup = Lookup(
            chooser.repository, chooser.branches, source, next(iter(heads.values()), source.commit), False
        )

    def of(self, candidate: Candidate) -> dict[str, str]:
        """For each target: applied, partly, missing or unknown."""
        names = self._heads or self._chooser.targets(candidate.labels)
        return {name: self._on(name, candidate) for name in names}

    def _on(self, name: str, candidate: Candidate) -> str:
        repository = self._chooser.repository
        try:
            head = self._heads.get(name) or self._chooser.branches.require(name, "the label").commit
            (request,) = self._lookup.requests(parse_refs(repository, [candidate.ref]))
            found = detector.trace(repository, request.steps(), head, request.span)
        except BackportError:
            return "unknown"
        if found and found.applied:
            return "partly" if found.missing else "applied"
        return "partly" if found and found.doubt else "missing"
