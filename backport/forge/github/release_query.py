"""Reads a release's PRs, each with its status, a hundred in a request."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from backport.forge.github.branch_prs_query import FRAGMENT, to_pull
from backport.forge.github.client import Client
from backport.forge.github.replies import nodes
from backport.forge.model import STATUS_NAME, CommitStatus, Pull, ReleasePull

_QUERY = """query Release($owner: String!, $name: String!, $base: String, $states: [PullRequestState!],
    $labels: [String!], $context: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    pullRequests(baseRefName: $base, states: $states, labels: $labels, first: 100, after: $after,
        orderBy: {field: CREATED_AT, direction: DESC}) {
      pageInfo { hasNextPage endCursor }
      nodes {
        ...Pull
        commits(last: 1) { nodes { commit { oid status { context(name: $context) { state description } } } } }
      }
    }
  }
}"""
_PERMISSION = "pull_requests=read, contents=read, statuses=read"


def release_pulls(client: Client, base: str) -> list[ReleasePull]:
    into_base = _list(client, {"base": base, "states": ["OPEN", "MERGED"]})
    others = (node for node in islice(_list(client, {"states": ["OPEN"]}), 100) if node["baseRefName"] != base)
    return [_with_status(node, client.address.slug) for node in (*into_base, *others)]


def labelled_pulls(client: Client, label: str) -> list[Pull]:
    return [to_pull(node, client.address.slug) for node in _list(client, {"states": ["OPEN"], "labels": [label]})]


def _list(client: Client, variables: dict[str, object]) -> Iterator[dict[str, Any]]:
    after = None
    while True:
        reply = client.query(
            "list the release's PRs", _QUERY + FRAGMENT, variables | {"context": STATUS_NAME, "after": after}
        )
        # A fork that the token cannot see does no harm, but a status that it cannot see would pass for a missing one.
        if any("headRepository" not in path for path in reply.refused):
            reply.require_whole(_PERMISSION)
        page = reply.data["pullRequests"]
        yield from nodes(page)
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def _with_status(node: dict[str, Any], slug: str) -> ReleasePull:
    heads = (each["commit"] for each in nodes(node["commits"]) if each["commit"]["oid"] == node["headRefOid"])
    ours = next((head["status"]["context"] for head in heads if head["status"]), None)
    status = CommitStatus.parse(ours["state"].lower(), ours["description"], None) if ours else None
    return ReleasePull(to_pull(node, slug), lambda: status)
