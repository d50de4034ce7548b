"""Gitea as a forge: what it does otherwise than GitHub."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

from backport.forge.gitea import pr_search, pr_state, release_prs
from backport.forge.gitea.client import Client
from backport.forge.gitea.drafts import as_draft, draft_prefix, plain_title
from backport.forge.model import ApiError, Pull, Triage
from backport.forge.rest.client import Request
from backport.forge.rest.forge import names_in, triage_of
from backport.git.repository import Commit, Repository


class GiteaForge(Client):
    # These take the client as their first argument, so they serve as methods.
    read_state = pr_state.read_remote_state
    read_checks = pr_state.read_checks
    closed_pulls = pr_search.closed_pulls
    recent_pulls = pr_search.recent_pulls
    release_pulls = release_prs.release_pulls
    labelled_pulls = release_prs.labelled_pulls

    def to_pull(self, document: Mapping[str, Any]) -> Pull:
        # Once the branch is deleted, only `label` has its name.
        branch, title = document["head"]["label"], plain_title(document["title"])
        return super().to_pull(document)._replace(head_branch=branch, title=title)

    def pulls_from(self, slug: str, branch: str, onto: str | None) -> list[Pull]:
        """Gitea cannot filter by head. So it lists the open PRs, and the closed ones only if it has to."""

        def find(**query: object) -> list[Pull]:
            return [pull for pull in self._list(**query) if pull.head_branch == branch and self.comes_from(pull, slug)]

        found = find(state="open")
        if onto and not any(pull.base == onto for pull in found):
            found += find(state="closed", base_branch=onto)
        return sorted(found, key=lambda pull: -pull.number)

    def open_pulls(self, base: str) -> list[Pull]:
        return [pull for pull in self._list(state="open", base_branch=base) if pull.base == base]

    def landed_commits(self, pull: Pull, last: Commit, repository: Repository) -> list[Commit]:
        """Gitea knows only the last commit of a rebase. The others kept their author's date and their subject."""
        path = f"pulls/{pull.number}/commits"
        listed = self.pages(f"list the commits of #{pull.number}", path, verification="false", files="false")
        proposed = [_authorship(each["commit"]) for each in listed]

        def belongs(commit: Commit) -> bool:
            if (int(commit.authored), commit.subject) not in proposed:
                return False
            # A PR that was built on another lists that one's commits too.
            return commit is last or not self.get(f"look up commit {commit.id[:8]}", f"commits/{commit.id}/pull")

        earlier = repository.log("--first-parent", "--skip=1", f"--max-count={max(len(proposed) - 1, 0)}", last.id)
        return list(takewhile(belongs, [last, *earlier]))[::-1] or [last]

    def descriptions(self, numbers: Sequence[int]) -> Iterator[tuple[int, str]]:
        return ((pull.number, pull.body) for pull in map(self.pull, numbers) if pull)

    def create_pull(
        self, slug: str, branch: str, base: str, title: str, body: str, *, draft: bool
    ) -> tuple[Pull, bool]:
        return self._open_pull(slug, branch, base, {"title": as_draft(title) if draft else title, "body": body})

    def _update_pull(self, pull: Pull, changes: dict[str, str]) -> None:
        if "title" in changes:
            changes = changes | {"title": draft_prefix(self._whole_title(pull)) + changes["title"]}
        super()._update_pull(pull, changes)

    def set_draft(self, pull: Pull, draft: bool) -> None:
        title = (as_draft if draft else plain_title)(self._whole_title(pull))
        purpose = f"mark #{pull.number} as {'a draft' if draft else 'ready'}"
        self.send(purpose, "PATCH", f"pulls/{pull.number}", {"title": title})

    def enable_auto_merge(self, pull: Pull, method: str, head: str) -> None:
        branch = pr_state.read_branch(self, pull.base) or {}
        if not (branch.get("enable_status_check") or branch.get("required_approvals")):
            # Gitea would merge at once, and would go on to merge whatever anyone pushes in the meantime.
            message = f"Cannot switch auto-merge on: {pull.base} requires no status and no review."
            raise ApiError(message, hint="Protect the branch.", status=422)
        fields = {"Do": method, "head_commit_id": head, "merge_when_checks_succeed": True}
        try:
            self.send("switch auto-merge on", "POST", f"pulls/{pull.number}/merge", fields)
        except ApiError as error:
            if "already scheduled" not in error.reason:
                raise

    def disable_auto_merge(self, pull: Pull) -> None:
        self._delete("switch auto-merge off", f"pulls/{pull.number}/merge")

    def add_triage(self, pull: Pull, present: Triage, missing: Triage) -> Triage:
        path = f"issues/{pull.number}"
        changes: dict[str, object] = {"milestone": missing.milestone} if missing.milestone else {}
        if missing.assignees:
            # One person who cannot be assigned would make Gitea refuse it all.
            people = names_in(self.send("list who can be assigned", "GET", "assignees"), "login")
            possible = tuple(name for name in missing.assignees if name.casefold() in map(str.casefold, people))
            changes |= {"assignees": present.assignees + possible} if possible else {}
        if changes:
            purpose = f"set the {' and '.join(changes)} of #{pull.number}"
            present = triage_of(self.send(purpose, "PATCH", path, changes), "id")
        if missing.labels:
            known = {name.casefold(): number for name, number in pr_search.label_ids(self).items()}
            ids = [known.get(name.casefold()) or self._create_label(name) for name in missing.labels]
            labels = self.send(f"set the labels of #{pull.number}", "POST", f"{path}/labels", {"labels": ids})
            present = present._replace(labels=names_in(labels, "name"))
        return present

    def _has_label(self, name: str) -> bool:
        return name in pr_search.label_ids(self)

    def _label_key(self, name: str) -> int:
        return pr_search.label_ids(self).get(name) or self._create_label(name)

    def _create_label(self, name: str) -> int:
        request = Request(f"create the label {name}", "POST", "labels", {"name": name, "color": "#ededed"})
        return self.create_once(request, lambda label: int(label["id"]), lambda: pr_search.label_ids(self).get(name))

    def _list(self, **query: object) -> Iterator[Pull]:
        return map(self.to_pull, filter(None, self.pages("list pull requests", "pulls", **query)))

    def _whole_title(self, pull: Pull) -> str:
        return str(self.send(f"read #{pull.number}", "GET", f"issues/{pull.number}")["title"])


def _authorship(commit: Mapping[str, Any]) -> tuple[int, str]:
    authored = int(datetime.fromisoformat(commit["author"]["date"]).timestamp())
    return authored, commit["message"].strip().partition("\n")[0].strip()
