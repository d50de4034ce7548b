"""Reads a release's PRs on Gitea. No list there has statuses, so each takes a request when it is needed."""

from functools import partial
from itertools import islice

from backport.forge.gitea.client import Client
from backport.forge.gitea.pr_search import label_ids
from backport.forge.model import STATUS_NAME, CommitStatus, Pull, ReleasePull

_PURPOSE = "list the release's PRs"


def release_pulls(client: Client, base: str) -> list[ReleasePull]:
    into_base = map(client.to_pull, filter(None, client.pages(_PURPOSE, "pulls", state="all", base_branch=base)))
    newest = map(client.to_pull, filter(None, islice(client.pages(_PURPOSE, "pulls", state="open"), 100)))
    pulls = [pull for pull in into_base if pull.base == base and (pull.open or pull.merge_commit)]
    pulls += (pull for pull in newest if pull.base != base)
    return [ReleasePull(pull, partial(_status, client, pull.head_commit)) for pull in pulls]


def labelled_pulls(client: Client, label: str) -> list[Pull]:
    ids = [number for name, number in label_ids(client).items() if name.casefold() == label.casefold()]
    listed = client.pages(_PURPOSE, "pulls", state="open", labels=ids[0]) if ids else ()
    return list(map(client.to_pull, filter(None, listed)))


def _status(client: Client, commit: str) -> CommitStatus | None:
    statuses = client.uncounted_pages(f"read the status of {commit[:8]}", f"commits/{commit}/status", "statuses")
    ours = next((each for each in statuses if each["context"] == STATUS_NAME), None)
    return CommitStatus.parse(ours["status"], ours["description"], None) if ours else None
