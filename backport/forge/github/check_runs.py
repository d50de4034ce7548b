"""Reads the check runs and statuses that other CI has put on a commit."""

from operator import attrgetter
from typing import Any

from backport.forge.github.client import Client
from backport.forge.github.replies import GraphQLReply, nodes
from backport.forge.model import STATUS_NAME
from backport.forge.rest.errors import forbidden
from backport_evidence.model.external_results import ExternalResult, ExternalResults, ImportedOutcome

FRAGMENT = """
fragment Checks on Commit {
  statusCheckRollup { contexts(first: 100, after: $after) {
    pageInfo { hasNextPage endCursor }
    nodes {
      ... on CheckRun { name status conclusion detailsUrl }
      ... on StatusContext { context state description targetUrl }
    }
  } }
}"""
_QUERY = """query Checks($owner: String!, $name: String!, $head: GitObjectID!, $after: String) {
  repository(owner: $owner, name: $name) { object(oid: $head) { ...Checks } }
}"""
# Any other conclusion is a failure, as it is for branch protection.
_OUTCOMES: dict[str | None, ImportedOutcome] = {
    "SUCCESS": "passed",
    "NEUTRAL": "skipped",
    "SKIPPED": "skipped",
    "PENDING": "pending",
    "EXPECTED": "pending",
    None: "pending",
}


def read_checks(client: Client, commit: str, first_page: GraphQLReply | None = None) -> ExternalResults | None:
    """Returns the commit's checks apart from our own status, or None if GitHub does not have the commit."""

    def ask(after: str | None) -> GraphQLReply:
        return client.query(f"list the checks of {commit[:8]}", _QUERY + FRAGMENT, {"head": commit, "after": after})

    results: list[ExternalResult] = []
    reply = first_page or ask(None)
    while True:
        # A list with a hole in it could hide the one failure.
        if reason := next((text for path, text in reply.refused.items() if "statusCheckRollup" in path), None):
            raise forbidden(f"Cannot list the checks of {commit[:8]}: {reason}", "checks=read, statuses=read")
        if reply.data["object"] is None:
            return None
        page = (reply.data["object"]["statusCheckRollup"] or {}).get("contexts")
        results += [_result(node) for node in nodes(page) if node.get("context", "").lower() != STATUS_NAME]
        if not (page and page["pageInfo"]["hasNextPage"]):
            return ExternalResults("GitHub checks", "github", commit, tuple(sorted(results, key=attrgetter("id"))))
        reply = ask(page["pageInfo"]["endCursor"])


def _result(node: dict[str, Any]) -> ExternalResult:
    if "context" in node:
        outcome = _OUTCOMES.get(node["state"], "failed")
        return ExternalResult(node["context"], outcome, node["description"] or "", node["targetUrl"] or "")
    detail = (node["conclusion"] or node["status"]).lower().replace("_", " ")
    return ExternalResult(node["name"], _OUTCOMES.get(node["conclusion"], "failed"), detail, node["detailsUrl"] or "")
