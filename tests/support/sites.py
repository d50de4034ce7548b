"""What people do and see on a forge's web site. `FakeSite` and `GiteaSite` have the same methods."""

import time
from dataclasses import dataclass

import requests

from support.fake_github import SLUG, TOKEN
from support.gitea_server import PASSWORD
from support.repo import Repo

ME = "release-manager"


@dataclass
class SeenPull:
    title: str
    body: str
    base: str
    draft: bool
    auto_merge: bool
    labels: list
    assignees: list
    reviewers: list
    milestone: str | None
    comments: list
    status: str | None


def eventually(look):
    """Gitea does much of its work after it has answered."""
    deadline = time.monotonic() + 120
    while not (seen := look()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return seen


class FakeSite:
    token_variable, token, slug = "GITHUB_TOKEN", TOKEN, SLUG

    def __init__(self, repo, github):
        self.repo, self.github = repo, github

    def clone(self, name):
        self.repo.git("clone", f"https://github.test/{SLUG}.git", str(self.repo.path.parent / name))
        return Repo(self.repo.path.parent / name)

    def open_pull(self, branch, base, title, *, author="ann", body="", labels=(), milestone=None, reviewers=()):
        number, milestones = len(self.github.pulls) + 1, self.github.milestones
        if milestone:
            milestones[number] = milestone
        facts = {"author": author, "body": body, "labels": list(labels), "requested": list(reviewers)}
        self.github.add_pull(number, title=title, base=base, head=f"acme:{branch}", **facts)
        self.github.pulls[number]["milestone"] = number if milestone else None
        return number

    def squash(self, number):
        pull, merger = self.github.pulls[number], self.clone(f"merger-{number}")
        merger.git("switch", pull["base"])
        merger.git("merge", "--squash", pull["head"].replace("acme:", "origin/"))
        merger.git("commit", "--message", f"{pull['title']} (#{number})")
        merger.git("push")
        pull.update(state="closed", landed=[merger.head])

    def close(self, number):
        self.github.pulls[number]["state"] = "closed"

    def protect(self, branch, approvals=0):
        """Every branch of the fake requires our status."""
        self.github.requires_review = bool(approvals)

    def rename(self):
        self.github.moved_to = "newco/engine"
        return self.github.moved_to

    def mark_ready(self, number):
        self.github.set_draft(self.github.pulls[number], False)

    def clear_triage(self, number):
        self.github.set_triage(self.github.pulls[number], labels=[], assignees=[], milestone=None)

    def comment(self, number, author, body):
        self.github.add_comment(number, author, body)

    def issue_body(self, number, new=None):
        issue = self.github.issues[number]
        issue["body"] = new or issue["body"]
        return issue["body"]

    def set_status(self, commit, name, state):
        self.github.statuses.setdefault(commit, []).append({"context": name, "state": state})

    def look_at(self, number):
        github, pull = self.github, self.github.pulls[number]
        return SeenPull(
            *(pull[key] for key in ("title", "body", "base", "draft")),
            bool(pull["auto_merge"]),
            *(sorted(pull[key]) for key in ("labels", "assignees", "requested")),
            github.milestones.get(pull["milestone"]),
            [each["body"] for each in github.comments if each["pr"] == number],
            github.status(github.tip(pull["head"])),
        )


class GiteaSite:
    token_variable = "GITEA_TOKEN"

    def __init__(self, repo, server, organization):
        """Pushes `repo` to a new repository, to which ann and bob may write too."""
        self.repo, self.url, self.tokens, self.token = repo, server["url"], server["tokens"], server["tokens"][ME]
        self.slug = f"{organization}/service"
        self.api("POST", "/orgs", username=organization)
        self.api("POST", f"/orgs/{organization}/repos", name="service")
        for login in ("ann", "bob"):
            self.api("PUT", f"collaborators/{login}", permission="write")
        self.remote = f"{self.url}/{self.slug}.git"
        repo.git("remote", "add", "origin", self.remote)
        repo.git("config", "http.extraHeader", f"Authorization: token {self.token}")
        repo.git("push", "origin", "--all")
        eventually(lambda: len(self.api("GET", "branches") or ()) > 1 and not self.api("GET", "")["empty"])

    def request(self, verb, path, by=ME, **fields):
        url = f"{self.url}/api/v1{path if path.startswith('/') else f'/repos/{self.slug}/{path}'}".rstrip("/")
        return requests.request(verb, url, json=fields or None, headers={"Authorization": f"token {self.tokens[by]}"})

    def api(self, verb, path, by=ME, **fields):
        reply = self.request(verb, path, by, **fields)
        assert reply.ok, reply.text
        return reply.json() if reply.text else None

    def new_token(self, login, scopes):
        fields = {"name": self.slug, "scopes": scopes}
        return requests.post(f"{self.url}/api/v1/users/{login}/tokens", json=fields, auth=(login, PASSWORD)).json()[
            "sha1"
        ]

    def clone(self, name, by=ME):
        login = f"http.extraHeader=Authorization: token {self.tokens[by]}"
        self.repo.git("clone", "--config", login, self.remote, str(self.repo.path.parent / name))
        return Repo(self.repo.path.parent / name)

    def open_pull(self, branch, base, title, *, author="ann", body="", labels=(), milestone=None, reviewers=()):
        number = self.api("POST", "pulls", author, head=branch, base=base, title=title, body=body)["number"]
        for name in set(labels) - {label["name"] for label in self.api("GET", "labels")}:
            self.api("POST", "labels", name=name, color="#336699")
        if labels:
            self.api("POST", f"issues/{number}/labels", labels=list(labels))
        if milestone:
            self.api("PATCH", f"issues/{number}", milestone=self.api("POST", "milestones", title=milestone)["id"])
        if reviewers:
            self.api("POST", f"pulls/{number}/requested_reviewers", reviewers=list(reviewers))
        return number

    def try_merge(self, number, method="squash", **options):
        """Returns Gitea's reason for refusing, or "" if it merged. Bob tries, since he is no administrator."""

        def answer():
            reply = self.request("POST", f"pulls/{number}/merge", "bob", Do=method, **options)
            return None if "try again later" in reply.text else ["" if reply.ok else reply.json()["message"]]

        return eventually(answer)[0]

    def squash(self, number):
        assert self.try_merge(number) == ""

    def close(self, number):
        self.api("PATCH", f"pulls/{number}", state="closed")

    def protect(self, branch, approvals=0):
        required = {"enable_status_check": True, "status_check_contexts": ["backport/evidence"]}
        self.api("POST", "branch_protections", rule_name=branch, required_approvals=approvals, **required)

    def rename(self):
        owner = f"{self.slug.partition('/')[0]}-new"
        self.api("POST", "/orgs", username=owner)
        self.slug = self.api("POST", "transfer", new_owner=owner)["full_name"]
        return self.slug

    def mark_ready(self, number):
        self.api("PATCH", f"pulls/{number}", title=self.look_at(number).title)

    def clear_triage(self, number):
        self.api("PATCH", f"issues/{number}", assignees=[], milestone=0)
        self.api("DELETE", f"issues/{number}/labels")

    def comment(self, number, author, body):
        self.api("POST", f"issues/{number}/comments", author, body=body)

    def issue_body(self, number, new=None):
        return (self.api("PATCH", f"issues/{number}", body=new) if new else self.api("GET", f"issues/{number}"))["body"]

    def set_status(self, commit, name, state):
        self.api("POST", f"statuses/{commit}", context=name, state=state)

    def look_at(self, number):
        pull = self.api("GET", f"pulls/{number}")
        statuses = self.api("GET", f"commits/{pull['head']['sha']}/status")["statuses"] or ()
        events = [each["type"] for each in self.api("GET", f"issues/{number}/timeline")]
        return SeenPull(
            pull["title"].removeprefix("WIP: "),
            pull["body"],
            pull["base"]["ref"],
            pull["draft"],
            events.count("pull_scheduled_merge") > events.count("pull_cancel_scheduled_merge"),
            sorted(label["name"] for label in pull["labels"]),
            *(sorted(user["login"] for user in pull[key] or ()) for key in ("assignees", "requested_reviewers")),
            pull["milestone"] and pull["milestone"]["title"],
            [each["body"] for each in self.api("GET", f"issues/{number}/comments")],
            next((each["status"] for each in statuses if each["context"] == "backport/evidence"), None),
        )
