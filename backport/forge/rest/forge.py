"""The requests that GitHub and Gitea both take in the same form."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from backport.forge.model import STATUS_NAME, ApiError, Comment, CommitStatus, Issue, Pull, Triage
from backport.forge.rest.client import Request, RestClient
from backport_evidence.errors import GitHubError


class RestForge(RestClient):
    def is_named(self, slug: str) -> bool:
        own = self.address.slug
        return slug.lower() == own.lower() or self.current_name(slug) == self.current_name(own)

    def current_name(self, slug: str) -> str:
        if slug not in self._current_names:
            self._current_names[slug] = (self.get(f"look up {slug}", f"/repos/{slug}") or {}).get("full_name", slug)
        return self._current_names[slug]

    @cached_property
    def _current_names(self) -> dict[str, str]:
        return {}

    def can_write(self, login: str) -> bool:
        rights = self.get(f"look up the rights of {login}", f"collaborators/{quote(login, safe='')}/permission")
        return rights is not None and rights["permission"] in ("owner", "admin", "write")

    def pull(self, number: int) -> Pull | None:
        document = self.get(f"read #{number}", f"pulls/{number}")
        if document and document["merged"] and not document.get("merge_commit_sha"):
            raise GitHubError(
                f"{self.name} does not say which commit merged #{number}.", hint="Give its commits by id."
            )
        return self.to_pull(document) if document else None

    def to_pull(self, document: Mapping[str, Any]) -> Pull:
        head, base = document["head"], document["base"]
        head_slug = head["repo"]["full_name"] if head["repo"] else None
        return Pull(
            document["number"],
            document["title"],
            document["body"] or "",
            document["html_url"],
            document["state"] == "open",
            base["ref"],
            head["sha"],
            document.get("merge_commit_sha") if document["merged_at"] else None,  # Until then, it is a test merge.
            document.get("commits", 0),
            document.get("node_id", ""),
            (document["user"] or {}).get("login", ""),
            head["ref"],
            self.address.slug if head_slug == base["repo"]["full_name"] else head_slug,
            names_in(document["labels"], "name"),
        )

    def _open_pull(self, slug: str, branch: str, base: str, fields: Mapping[str, object]) -> tuple[Pull, bool]:
        def find() -> tuple[Pull, bool] | None:
            pulls = self.pulls_from(slug, branch, base)
            return next(((pull, False) for pull in pulls if pull.open and pull.base == base), None)

        # The repository's own branch goes without an owner, which a transfer would have changed.
        head = branch if self.is_named(slug) else f"{slug.partition('/')[0]}:{branch}"
        request = Request("open the pull request", "POST", "pulls", {"head": head, "base": base, **fields})
        return self.create_once(request, lambda document: (self.to_pull(document), True), find)

    def _update_pull(self, pull: Pull, changes: dict[str, str]) -> None:
        self.send(f"update #{pull.number}", "PATCH", f"pulls/{pull.number}", changes)

    def request_reviews(self, pull: Pull, reviewers: Sequence[str]) -> list[str]:
        users = [name for name in reviewers if "/" not in name]
        teams = [name.partition("/")[2] for name in reviewers if "/" in name]
        try:
            path = f"pulls/{pull.number}/requested_reviewers"
            self.send(f"ask for reviews of #{pull.number}", "POST", path, {"reviewers": users, "team_reviewers": teams})
        except ApiError as error:
            if error.status not in (404, 422):
                raise
            if len(reviewers) == 1:
                return list(reviewers)
            # One such name makes the forge refuse the whole list.
            return [name for name in reviewers if self.request_reviews(pull, [name])]
        return []

    def comments(self, number: int) -> list[Comment]:
        return list(map(_to_comment, self.pages(f"list the comments of #{number}", f"issues/{number}/comments")))

    def create_comment(self, number: int, body: str, find: Callable[[], Comment | None]) -> Comment:
        request = Request(f"comment on #{number}", "POST", f"issues/{number}/comments", {"body": body})
        return self.create_once(request, _to_comment, find)

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self.send("update the comment", "PATCH", f"issues/comments/{comment}", {"body": body})

    def delete_comment(self, number: int, comment: int) -> None:
        self._delete("delete a comment", f"issues/comments/{comment}")

    def issues(self, label: str) -> list[Issue]:
        # GitHub lists PRs among the issues, and Gitea ignores a label that does not exist.
        listed = self.pages("look for the issue", "issues", state="all", labels=label) if self._has_label(label) else ()
        issues = (_to_issue(each) for each in listed if not each.get("pull_request"))
        return [issue for issue in issues if label.casefold() in map(str.casefold, issue.labels)]

    def create_issue(self, title: str, body: str, label: str, find: Callable[[], Issue | None]) -> Issue:
        fields = {"title": title, "body": body, "labels": [self._label_key(label)]}
        return self.create_once(Request("open the issue", "POST", "issues", fields, "issues=write"), _to_issue, find)

    def edit_issue(self, number: int, body: str) -> None:
        self.send(f"update #{number}", "PATCH", f"issues/{number}", {"body": body}, "issues=write")

    def _has_label(self, name: str) -> bool:
        """Whether a search by the label is worth making."""
        return True

    def _label_key(self, name: str) -> str | int:
        """Returns what a request names the label by. GitHub makes one that does not exist."""
        return name

    def set_status(self, commit: str, status: CommitStatus) -> None:
        fields = {"state": status.state, "description": status.description, "target_url": status.url}
        purpose = f"set the status of {commit[:8]} to {status.state}"
        self.send(purpose, "POST", f"statuses/{commit}", fields | {"context": STATUS_NAME}, "statuses=write")

    def _delete(self, purpose: str, path: str) -> None:
        try:
            self.send(purpose, "DELETE", path)
        except ApiError as error:
            if error.status != 404:
                raise


def names_in(items: Sequence[Mapping[str, Any] | None] | None, key: str) -> tuple[str, ...]:
    return tuple(item[key] for item in items or () if item)


def triage_of(issue: Mapping[str, Any], milestone_key: str) -> Triage:
    milestone = issue["milestone"][milestone_key] if issue["milestone"] else None
    return Triage(names_in(issue["labels"], "name"), names_in(issue.get("assignees"), "login"), milestone)


def _to_comment(document: Mapping[str, Any]) -> Comment:
    return Comment(document["id"], (document["user"] or {}).get("login"), document["body"] or "", document["html_url"])


def _to_issue(document: Mapping[str, Any]) -> Issue:
    is_open, labels = document["state"] == "open", names_in(document["labels"], "name")
    return Issue(document["number"], document.get("body") or "", document["html_url"], is_open, labels)
