"""Finds closed PRs by label, by milestone or by age. GitHub answers these queries only to a token."""

from collections.abc import Iterator, Sequence
from typing import Any

from backport.forge.github.client import Client
from backport.forge.github.replies import nodes
from backport.forge.model import ListedPull, unknown_name

_PURPOSE = "list the merged PRs"
_FRAGMENT = """
fragment Page on PullRequestConnection {
  pageInfo { hasNextPage endCursor }
  nodes {
    number title baseRefName mergedAt closedAt updatedAt
    mergeCommit { oid } author { login } labels(first: 100) { nodes { name } }
  }
}"""
_LIST = """pullRequests(states: [MERGED, CLOSED], baseRefName: $base, labels: $labels, first: 100, after: $after,
    orderBy: {field: ORDER, direction: DESC}) { ...Page }"""
_ARGUMENTS = "$owner: String!, $name: String!, $base: String, $labels: [String!], $after: String"
_ALL = f"query Merged({_ARGUMENTS}) {{ repository(owner: $owner, name: $name) {{ {_LIST} }} }}{_FRAGMENT}"
_OF_MILESTONE = f"""query Merged({_ARGUMENTS}, $milestone: Int!) {{
  repository(owner: $owner, name: $name) {{ milestone(number: $milestone) {{ {_LIST} }} }}
}}{_FRAGMENT}"""
_LABEL = """query Label($owner: String!, $name: String!, $label: String!) {
  repository(owner: $owner, name: $name) { label(name: $label) { name } labels(first: 100) { nodes { name } } }
}"""
_MILESTONES = """query Milestones($owner: String!, $name: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    milestones(first: 100, after: $after) { pageInfo { hasNextPage endCursor } nodes { number title } }
  }
}"""


def closed_pulls(client: Client, base: str, labels: Sequence[str], milestone: str | None) -> list[ListedPull]:
    # Of any base: a bot lands each PR of a stack on the main branch, although its base is the PR below it.
    variables: dict[str, object] = {"labels": list(labels[:1]) or None}
    text, path = _ALL, ["pullRequests"]
    if milestone is not None:
        variables["milestone"] = _milestone_number(client, milestone)
        text, path = _OF_MILESTONE, ["milestone", "pullRequests"]
    # By creation, since a PR that is updated meanwhile would jump between pages.
    listed = client.all_nodes(_PURPOSE, text.replace("ORDER", "CREATED_AT"), variables, *path)
    relevant = (_to_listed(node) for node in listed if node["baseRefName"] == base or not node["mergedAt"])
    found = [pull for pull in relevant if pull.has_labels(labels)]
    if not found:
        for label in labels:
            _require_label(client, label)
    return found


def recent_pulls(client: Client, base: str) -> Iterator[ListedPull]:
    text = _ALL.replace("ORDER", "UPDATED_AT")
    return map(_to_listed, client.all_nodes(_PURPOSE, text, {"base": base}, "pullRequests"))


def _to_listed(node: dict[str, Any]) -> ListedPull:
    return ListedPull(
        node["number"],
        node["title"],
        (node["author"] or {}).get("login"),
        tuple(label["name"] for label in nodes(node["labels"])),
        node["mergedAt"] or node["closedAt"] or node["updatedAt"],
        node["updatedAt"],
        (node["mergeCommit"] or {}).get("oid"),
        merged=node["mergedAt"] is not None,
    )


def _milestone_number(client: Client, title: str) -> int:
    listed = client.all_nodes("list the milestones", _MILESTONES, {}, "milestones")
    known = {node["title"]: node["number"] for node in listed}
    if title not in known:
        raise unknown_name(client.address.slug, "milestone", title, known)
    return int(known[title])


def _require_label(client: Client, label: str) -> None:
    data = client.query("look the label up", _LABEL, {"label": label}).require_whole("issues=read")
    if data["label"] is None:
        raise unknown_name(client.address.slug, "label", label, (node["name"] for node in nodes(data["labels"])))
