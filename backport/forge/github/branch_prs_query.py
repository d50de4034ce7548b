"""Reads the PRs from a branch, and the open ones into a release, with one GraphQL query.

REST finds a branch's PRs only by its owner's name, so it finds none under a transferred repository's old name.
"""

from typing import Any, NamedTuple

from backport.forge.github.client import Client
from backport.forge.github.replies import nodes
from backport.forge.model import Pull

_QUERY = """query Pulls($owner: String!, $name: String!, $branch: String!, $base: String!, $from: Boolean!,
    $into: Boolean!, $after: String) {
  repository(owner: $owner, name: $name) {
    from: pullRequests(headRefName: $branch, first: 100, after: $after, orderBy: {field: CREATED_AT, direction: DESC})
      @include(if: $from) { pageInfo { hasNextPage endCursor } nodes { ...Pull } }
    into: pullRequests(baseRefName: $base, states: [OPEN], first: 100, orderBy: {field: CREATED_AT, direction: DESC})
      @include(if: $into) { nodes { ...Pull } }
  }
}"""
FRAGMENT = """
fragment Pull on PullRequest {
  id number title body url state baseRefName headRefName headRefOid isCrossRepository
  mergeCommit { oid } author { __typename login } headRepository { nameWithOwner } labels(first: 100) { nodes { name } }
}"""


class BranchPulls(NamedTuple):
    from_branch: list[Pull]  # of any fork
    into_base: list[Pull]  # the newest hundred that are open


def read_branch_pulls(client: Client, branch: str | None, base: str | None) -> BranchPulls:
    def ask(after: str | None) -> dict[str, Any]:
        variables = {"branch": branch or "", "base": base or "", "from": bool(branch), "into": bool(base and not after)}
        reply = client.query("list pull requests", _QUERY + FRAGMENT, variables | {"after": after})
        # A fork that the token cannot see leaves a hole in its PR, which does no harm.
        if any(key in reply.data and reply.data[key] is None for key in ("from", "into")):
            reply.require_whole("pull_requests=read")
        return reply.data

    def pulls(page: dict[str, Any] | None) -> list[Pull]:
        return [to_pull(node, client.address.slug) for node in nodes(page)]

    data = ask(None)
    found = BranchPulls(pulls(data.get("from")), pulls(data.get("into")))
    while branch and data["from"]["pageInfo"]["hasNextPage"]:
        data = ask(data["from"]["pageInfo"]["endCursor"])
        found.from_branch.extend(pulls(data["from"]))
    return found


def to_pull(node: dict[str, Any], slug: str) -> Pull:
    author = node["author"] or {"__typename": "", "login": ""}
    return Pull(
        node["number"],
        node["title"],
        node["body"],
        node["url"],
        node["state"] == "OPEN",
        node["baseRefName"],
        node["headRefOid"],
        (node["mergeCommit"] or {}).get("oid"),
        node=node["id"],
        author=author["login"] + "[bot]" * (author["__typename"] == "Bot"),  # as REST names it
        head_branch=node["headRefName"],
        head_slug=(node["headRepository"] or {}).get("nameWithOwner") if node["isCrossRepository"] else slug,
        labels=tuple(label["name"] for label in nodes(node["labels"])),
    )
