"""Finds merged PRs by label, by milestone or by age. GitHub answers these queries only to a token."""

from collections.abc import Iterator, Sequence
from typing import Any

from backport.forge.github.client import Client
from backport.forge.github.replies import nodes
from backport.forge.model import ListedPull
from backport_evidence.errors import RefusedError, did_you_mean

_FRAGMENT = """
fragment Page on PullRequestConnection {
  pageInfo { hasNextPage endCursor }
  nodes { number title mergedAt updatedAt mergeCommit { oid } author { login } labels(first: 100) { nodes { name } } }
}"""
_LIST = """pullRequests(states: [MERGED], baseRefName: $base, labels: $labels, first: 100, after: $after,
    orderBy: {field: ORDER, direction: DESC}) { ...Page }"""
_ARGUMENTS = "$owner: String!, $name: String!, $base: String!, $labels: [String!], $after: String"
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


def merged_pulls(client: Client, base: str, labels: Sequence[str], milestone: str | None) -> list[ListedPull]:
    variables: dict[str, object] = {"base": base, "labels": list(labels[:1]) or None}
    text, path = _ALL, ["pullRequests"]
    if milestone is not None:
        variables["milestone"] = _milestone_number(client, milestone)
        text, path = _OF_MILESTONE, ["milestone", "pullRequests"]
    # By creation, since a PR that is updated meanwhile would jump between pages.
    listed = map(_merged, _all_nodes(client, text.replace("ORDER", "CREATED_AT"), variables, *path))
    wanted = {label.casefold() for label in labels}
    found = [pull for pull in listed if wanted <= {label.casefold() for label in pull.labels}]
    if not found:
        for label in labels:
            _require_label(client, label)
    return found


def recent_pulls(client: Client, base: str) -> Iterator[ListedPull]:
    return map(_merged, _all_nodes(client, _ALL.replace("ORDER", "UPDATED_AT"), {"base": base}, "pullRequests"))


def _all_nodes(client: Client, text: str, variables: dict[str, object], *path: str) -> Iterator[dict[str, Any]]:
    after, purpose = None, f"list the {'merged PRs' if path[-1] == 'pullRequests' else path[-1]}"
    while True:
        page = client.query(purpose, text, variables | {"after": after}).require_whole("issues=read, contents=read")
        for key in path:
            page = page[key]
        yield from nodes(page)
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


def _merged(node: dict[str, Any]) -> ListedPull:
    labels = tuple(label["name"] for label in nodes(node["labels"]))
    author, commit = (node["author"] or {}).get("login"), (node["mergeCommit"] or {}).get("oid")
    return ListedPull(node["number"], node["title"], author, labels, node["mergedAt"], node["updatedAt"], commit)


def _milestone_number(client: Client, title: str) -> int:
    known = {node["title"]: node["number"] for node in _all_nodes(client, _MILESTONES, {}, "milestones")}
    if title not in known:
        hint = f"{did_you_mean(title, known)}Give its title."
        raise RefusedError(f"{client.address.slug} has no milestone '{title}'.", hint=hint)
    return int(known[title])


def _require_label(client: Client, label: str) -> None:
    data = client.query("look the label up", _LABEL, {"label": label}).require_whole("issues=read")
    if data["label"] is None:
        nearest = did_you_mean(label, (node["name"] for node in nodes(data["labels"])))
        raise RefusedError(f"{client.address.slug} has no label '{label}'.", hint=f"{nearest}Check its spelling.")
