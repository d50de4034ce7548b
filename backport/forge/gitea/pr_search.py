"""Finds closed PRs on Gitea by label, by milestone or by age."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from backport.forge.gitea.client import Client
from backport.forge.model import ApiError, ListedPull, unknown_name
from backport.forge.rest.forge import names_in


def closed_pulls(client: Client, base: str, labels: Sequence[str], milestone: str | None) -> list[ListedPull]:
    query: dict[str, object] = {}
    if labels:
        known = label_ids(client)
        ids = {name.casefold(): number for name, number in known.items()}
        for label in labels:
            if label.casefold() not in ids:
                raise unknown_name(client.address.slug, "label", label, known)
        query["labels"] = ids[labels[0].casefold()]
    if milestone is not None:
        known = {each["title"]: each["id"] for each in client.pages("list the milestones", "milestones", state="all")}
        if milestone not in known:
            raise unknown_name(client.address.slug, "milestone", milestone, known)
        query["milestone"] = known[milestone]
    # By creation, since a PR that is updated meanwhile would jump between pages.
    return [pull for pull in _closed(client, base, sort="oldest", **query) if pull.has_labels(labels)]


def recent_pulls(client: Client, base: str) -> Iterator[ListedPull]:
    return _closed(client, base, sort="recentupdate", base_branch=base)


def label_ids(client: Client) -> dict[str, int]:
    """Returns the labels of the repository, and those that its organization shares with it."""
    labels: list[Any] = []
    owner = client.current_name(client.address.slug).partition("/")[0]
    with suppress(ApiError):  # The owner may be a person, and the token may not see organizations.
        labels += client.pages("list the labels", f"/orgs/{owner}/labels")
    labels += client.pages("list the labels", "labels")
    return {label["name"]: label["id"] for label in labels}


def _closed(client: Client, base: str, **query: object) -> Iterator[ListedPull]:
    listed = filter(None, client.pages("list the merged PRs", "pulls", state="closed", **query))
    return (_to_listed(pull) for pull in listed if pull["base"]["ref"] == base or not pull["merged"])


def _to_listed(pull: Mapping[str, Any]) -> ListedPull:
    return ListedPull(
        pull["number"],
        pull["title"],
        pull["user"]["login"],
        names_in(pull["labels"], "name"),
        in_utc(pull["merged_at"] or pull["closed_at"] or pull["updated_at"]),
        in_utc(pull["updated_at"]),
        pull["merge_commit_sha"],
        pull["merged"],
    )


def in_utc(moment: str) -> str:
    """Gitea gives times in the server's own zone."""
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
