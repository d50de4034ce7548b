"""Reads the `RemoteState` of a PR with one GraphQL query."""

from collections.abc import Collection
from functools import partial
from typing import Any

from backport.forge.github.check_runs import FRAGMENT, read_checks
from backport.forge.github.client import Client
from backport.forge.github.replies import nodes
from backport.forge.html_comment_data import SOURCE_MARKER
from backport.forge.model import STATUS_NAME, CommitStatus, PrState, RemoteState, SourcePrState, Triage
from backport.forge.rest.errors import forbidden

_QUERY = """query Overview($owner: String!, $name: String!, $base: String!, $head: GitObjectID!, $context: String!,
    $number: Int!, $opened: Boolean!, $checks: Boolean!, $after: String) {
  repository(owner: $owner, name: $name) {
    ref(qualifiedName: $base) { target { oid } }
    object(oid: $head) { ... on Commit {
      status { context(name: $context) { state description targetUrl } }
      ...Checks @include(if: $checks)
    } }
    pullRequest(number: $number) @include(if: $opened) {
      isDraft
      autoMergeRequest { mergeMethod }
      ...Triage
      drafts: timelineItems(first: 100, itemTypes: [CONVERT_TO_DRAFT_EVENT, READY_FOR_REVIEW_EVENT]) {
        nodes { __typename }
      }
      merges: timelineItems(first: 100, itemTypes: [AUTO_MERGE_ENABLED_EVENT, AUTO_SQUASH_ENABLED_EVENT,
          AUTO_REBASE_ENABLED_EVENT, AUTO_MERGE_DISABLED_EVENT]) { nodes { __typename } }
      choices: timelineItems(first: 100, itemTypes: [UNLABELED_EVENT, UNASSIGNED_EVENT, DEMILESTONED_EVENT,
          REVIEW_REQUESTED_EVENT]) {
        pageInfo { hasNextPage }
        nodes {
          __typename
          ... on UnlabeledEvent { label { name } }
          ... on UnassignedEvent { assignee { ... on User { login } } }
          ... on ReviewRequestedEvent { requestedReviewer { ... on User { login } TEAMS } }
        }
      }
    }
    SOURCES
  }
}
fragment Triage on PullRequest {
  labels(first: 100) { nodes { name } }
  assignees(first: 100) { nodes { login } }
  milestone { number }
}"""
_SOURCE = """
fragment Source on PullRequest {
  ...Triage
  author { ... on User { login } }
  reviewRequests(first: 100) { nodes { requestedReviewer { ... on User { login } } } }
  latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { author { ... on User { login } } } }
  comments(first: 100) { pageInfo { hasNextPage } nodes { viewerDidAuthor body } }
}"""


def read_remote_state(
    client: Client, number: int | None, base: str, head: str, sources: Collection[int], *, checks: bool, teams: bool
) -> RemoteState:
    """Reads PR `number`, if there is one yet. `checks` and `teams` ask for the head's checks and reviewing teams."""
    # Merely naming a team's field takes the read:org scope.
    text = _QUERY.replace("TEAMS", "... on Team { combinedSlug }" if teams else "")
    text = text.replace("SOURCES", " ".join(f"pr{n:d}: pullRequest(number: {n:d}) {{ ...Source }}" for n in sources))
    variables = {"base": f"refs/heads/{base}", "head": head, "context": STATUS_NAME, "checks": checks}
    variables |= {"number": number or 0, "opened": number is not None}
    purpose = "read the PR's state"
    reply = client.query(purpose, text + FRAGMENT + (_SOURCE if sources else ""), variables)
    data = reply.data
    if number and not data["pullRequest"]:
        raise forbidden(f"Cannot {purpose}: {'; '.join(reply.refused.values())}", "pull_requests=read")
    status = ((data["object"] or {}).get("status") or {}).get("context")
    return RemoteState(
        data["ref"]["target"]["oid"] if data["ref"] else None,
        CommitStatus.parse(status["state"].lower(), status["description"], status["targetUrl"]) if status else None,
        _pr_state(data["pullRequest"]) if number else PrState(),
        {source: _source(data[f"pr{source}"]) for source in sources if data[f"pr{source}"]},
        partial(read_checks, client, head, reply),
    )


def _pr_state(pull: dict[str, Any]) -> PrState:
    flips = len(nodes(pull["drafts"]))
    opened_as_draft = pull["isDraft"] != bool(flips % 2)
    choices = nodes(pull["choices"])
    return PrState(
        pull["isDraft"],
        flips + opened_as_draft,
        pull["autoMergeRequest"] is not None,
        len(nodes(pull["merges"])),
        _triage(pull, _names(choices, "requestedReviewer")),
        Triage(_names(choices, "label"), _names(choices, "assignee")),
        any(event["__typename"] == "DemilestonedEvent" for event in choices),
        not pull["choices"]["pageInfo"]["hasNextPage"],
    )


def _source(pull: dict[str, Any]) -> SourcePrState:
    asked = _names(nodes(pull["reviewRequests"]), "requestedReviewer")
    reviewed = _names(nodes(pull["latestOpinionatedReviews"]), "author")
    ours = any(node["viewerDidAuthor"] and node["body"].startswith(SOURCE_MARKER) for node in nodes(pull["comments"]))
    uncommented = not ours and not pull["comments"]["pageInfo"]["hasNextPage"]
    return SourcePrState(_triage(pull, reviewed + asked), uncommented, (pull["author"] or {}).get("login"))


def _triage(pull: dict[str, Any], reviewers: tuple[str, ...]) -> Triage:
    labels = tuple(label["name"] for label in nodes(pull["labels"]))
    assignees = tuple(user["login"] for user in nodes(pull["assignees"]))
    return Triage(labels, assignees, pull["milestone"]["number"] if pull["milestone"] else None, reviewers)


def _names(listed: list[dict[str, Any]], key: str) -> tuple[str, ...]:
    """Returns the one field that was asked for under `key` in each node. A bot or a deleted account has none."""
    return tuple(name for node in listed for name in (node.get(key) or {}).values())
