"""One GraphQL query for all that `publish` needs to know besides the PR's text and comments."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from backport.forge.github.check_runs import FRAGMENT, OUR_CONTEXT, nodes
from backport.forge.github.errors import forbidden
from backport.forge.github.graphql import GraphQLReply
from backport.forge.html_comment_data import SOURCE_MARKER

if TYPE_CHECKING:
    from backport.forge.github.client import Client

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
  reviewRequests(first: 100) { nodes { requestedReviewer { ... on User { login } } } }
  latestOpinionatedReviews(first: 100, writersOnly: true) { nodes { author { ... on User { login } } } }
  comments(first: 100) { pageInfo { hasNextPage } nodes { viewerDidAuthor body } }
}"""


class Triage(NamedTuple):
    labels: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()
    milestone: int | None = None
    reviewers: tuple[str, ...] = ()  # logins, and teams as ORG/SLUG


class SourcePrState(NamedTuple):
    triage: Triage
    uncommented: bool  # whether it is certain to have no comment of ours


class PrState(NamedTuple):
    """Of the backport's PR. The defaults are those of one that is not open yet."""

    draft: bool = False
    draft_changes: int = 0  # opening it as a draft is one
    auto_merge: bool = False
    merge_changes: int = 0
    triage: Triage = Triage()  # its reviewers are all who were ever asked
    removed: Triage = Triage()
    milestone_removed: bool = False
    complete: bool = True  # whether all that was removed is known


class CommitStatus(NamedTuple):
    state: str
    description: str
    url: str | None = None


class RemoteState(NamedTuple):
    base_tip: str | None
    status: CommitStatus | None
    history: PrState
    sources: dict[int, SourcePrState]  # without those that GitHub does not know
    reply: GraphQLReply


def read_remote_state(
    client: "Client", number: int | None, base: str, head: str, sources: Collection[int], *, checks: bool, teams: bool
) -> RemoteState:
    # Merely naming a team's field takes the read:org scope.
    text = _QUERY.replace("TEAMS", "... on Team { combinedSlug }" if teams else "")
    text = text.replace("SOURCES", " ".join(f"pr{n:d}: pullRequest(number: {n:d}) {{ ...Source }}" for n in sources))
    variables = {"base": f"refs/heads/{base}", "head": head, "context": OUR_CONTEXT, "checks": checks}
    variables |= {"number": number or 0, "opened": number is not None}
    purpose = "read the PR's state"
    reply = client.query(purpose, text + FRAGMENT + (_SOURCE if sources else ""), variables)
    data = reply.data
    if number and not data["pullRequest"]:
        raise forbidden(f"Cannot {purpose}: {'; '.join(reply.refused.values())}", "pull_requests=read")
    status = ((data["object"] or {}).get("status") or {}).get("context")
    return RemoteState(
        data["ref"] and data["ref"]["target"]["oid"],
        status and CommitStatus(status["state"].lower(), status["description"] or "", status["targetUrl"]),
        _history(data["pullRequest"]) if number else PrState(),
        {each: _source(data[f"pr{each}"]) for each in sources if data[f"pr{each}"]},
        reply,
    )


def _history(pull: dict[str, Any]) -> PrState:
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
        any(each["__typename"] == "DemilestonedEvent" for each in choices),
        not pull["choices"]["pageInfo"]["hasNextPage"],
    )


def _source(pull: dict[str, Any]) -> SourcePrState:
    asked = _names(nodes(pull["reviewRequests"]), "requestedReviewer")
    reviewed = _names(nodes(pull["latestOpinionatedReviews"]), "author")
    ours = any(each["viewerDidAuthor"] and each["body"].startswith(SOURCE_MARKER) for each in nodes(pull["comments"]))
    return SourcePrState(_triage(pull, reviewed + asked), not ours and not pull["comments"]["pageInfo"]["hasNextPage"])


def _triage(pull: dict[str, Any], reviewers: tuple[str, ...]) -> Triage:
    labels = tuple(each["name"] for each in nodes(pull["labels"]))
    assignees = tuple(each["login"] for each in nodes(pull["assignees"]))
    return Triage(labels, assignees, pull["milestone"] and pull["milestone"]["number"], reviewers)


def _names(listed: list[dict[str, Any]], key: str) -> tuple[str, ...]:
    """Each is asked for one field. A bot or a deleted account has none."""
    return tuple(name for node in listed for name in (node.get(key) or {}).values())
