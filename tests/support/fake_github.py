"""A GitHub that keeps state, on loopback, in front of a real bare repository."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

from support.fake_graphql import FORBIDDEN, Operation

SLUG = "acme/service"
SIBLING = "acme/service-fork"  # a fork in the same organization, and its key in `forks`
TOKEN = "token-of-the-release-manager"
WORKFLOW_TOKEN = "token-of-a-workflow"
_LOGINS = {TOKEN: "release-manager", WORKFLOW_TOKEN: "github-actions[bot]"}
_SIZE_LIMIT = 65_536


@dataclass
class Fault:
    """Spoils matching requests. A `stored` one takes effect although its reply fails; status 0 hangs up."""

    request: str
    status: int
    times: int = 1
    after: int = 0
    stored: bool = False
    message: str = "Trouble"
    headers: dict = field(default_factory=dict)


class FakeGitHub:
    def __init__(self, origin):
        self.origin = origin
        self.forks = {}
        self.pulls = {}
        self.issues = {}
        self.comments = []
        self.statuses = {}  # by commit, oldest first
        self.check_runs = {}  # by commit, as GraphQL gives them
        self.milestones = {}  # titles by number
        self.denied = set()  # what the token may not do: statuses, checks, contents, triage
        self.outsiders = set()  # who cannot be assigned, or asked for a review
        self.moved_to = None  # the repository's OWNER/NAME after a rename or a transfer
        self.has_drafts = True
        self.requires_review = False
        self.requests = []
        self.writes = []
        self.exchanges = []  # each distinct method, target, request body, status and reply
        self.faults = []
        self._ids = count(1000)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def add_pull(self, number, *, title="A change", base="main", head="acme:topic", landed=(), state=None, **more):
        """`landed` are the commits that merging it put on its base."""
        state = state or ("closed" if landed else "open")
        facts = {"number": number, "title": title, "body": None, "base": base, "head": head}
        facts |= {"author": "contributor", "draft": False, "auto_merge": None, "milestone": None}
        facts |= {key: [] for key in ("labels", "assignees", "requested", "reviewed", "events")}
        facts["merged_at"] = "2026-01-01T00:00:00Z"  # shown once it has landed
        self.pulls[number] = facts | {"landed": landed, "state": state} | more
        return self.pulls[number]

    def add_comment(self, number, author, body):
        self.comments.append({"id": next(self._ids), "pr": number, "author": author, "body": body})
        return self.comments[-1]

    def status(self, commit):
        """The state of our own."""
        ours = [each for each in self.statuses.get(commit, []) if each["context"] == "backport/evidence"]
        return ours[-1]["state"] if ours else None

    def set_draft(self, pull, draft):
        if draft:
            self.set_auto_merge(pull, None)
        if draft != pull["draft"]:
            pull["draft"] = draft
            pull["events"].append({"__typename": "ConvertToDraftEvent" if draft else "ReadyForReviewEvent"})

    def set_auto_merge(self, pull, method):
        if method != pull["auto_merge"]:
            pull["auto_merge"] = method
            kind = f"Auto{method.title()}EnabledEvent" if method else "AutoMergeDisabledEvent"
            pull["events"].append({"__typename": kind})

    def set_triage(self, pull, **wanted):
        """Replaces `labels`, `assignees` or `milestone`."""
        for name in set(pull["labels"]) - set(wanted.get("labels", pull["labels"])):
            pull["events"].append({"__typename": "UnlabeledEvent", "label": {"name": name}})
        for login in set(pull["assignees"]) - set(wanted.get("assignees", pull["assignees"])):
            pull["events"].append({"__typename": "UnassignedEvent", "assignee": {"login": login}})
        if pull["milestone"] not in (None, wanted.get("milestone", pull["milestone"])):
            pull["events"].append({"__typename": "DemilestonedEvent"})
        pull.update(wanted)

    def has_commit(self, commit):
        return any(
            each.git("rev-parse", "--verify", "-q", f"{commit}^{{commit}}", check=False)
            for each in (self.origin, *self.forks.values())
        )

    def answer(self, method, target, headers, data):
        request = f"{method} {urlsplit(target).path}"
        self.requests.append(request)
        if method != "GET" and not data.get("query", "").startswith("query"):
            self.writes.append(request)
        for fault in self.faults:
            if re.search(fault.request, request) and fault.times:
                fault.after -= 1
                if fault.after < 0:
                    fault.times -= 1
                    if fault.stored:
                        self._route(request, target, headers, data)
                    return fault.status, {"message": fault.message}, fault.headers
        return (*self._route(request, target, headers, data), {})[:3]

    def _route(self, request, target, headers, data):
        token = headers.get("Authorization", "").removeprefix("token ")
        if token not in _LOGINS and (token or not request.startswith("GET /api/v3/repos")):
            return 401, {"message": "Bad credentials"}
        if len(data.get("body") or "") > _SIZE_LIMIT:
            return _invalid("Body is too long")
        if self.moved_to and (rest := re.match(f"/api/v3/repos/{SLUG}(.*)", target)):
            moved = {"Location": f"{self.url}/repositories/1{rest[1]}"}
            return 301 if request.startswith("GET") else 307, {"message": "Moved Permanently"}, moved
        path = re.sub(f"/api/v3(/repos/({SLUG}|{self.moved_to})(?![^/])|/repositories/1)?", "", request)
        call = _Call(_LOGINS.get(token), target, data, headers.get("X-GitHub-Api-Version"))
        for pattern, handler in (
            ("GET /user", self._user),
            ("POST /api/graphql", self._graphql),
            (r"POST /statuses/(\w+)", self._create_status),
            ("GET /issues", self._list_issues),
            ("POST /issues", self._create_issue),
            (r"PATCH /issues/(\d+)", self._update_issue),
            (r"POST /pulls/(\d+)/requested_reviewers", self._request_reviews),
            (r"POST /issues/(\d+)/assignees", self._add_assignees),
            (f"GET /repos/({SIBLING})", lambda call, slug: (200, {"full_name": slug})),
            ("GET ", lambda call: (200, {"full_name": self.slug})),
            (r"GET /collaborators/([^/]+)/permission", self._permission),
            ("POST /pulls", self._create_pull),
            (r"(?:GET|PATCH) /pulls/(\d+)", self._one_pull),
            (r"GET /commits/(\w+)/pulls", self._pulls_of),
            (r"GET /issues/(\d+)/comments", self._list_comments),
            (r"POST /issues/(\d+)/comments", self._create_comment),
            (r"(PATCH|DELETE) /issues/comments/(\d+)", self._change_comment),
        ):
            if match := re.fullmatch(pattern, path):
                return handler(call, *match.groups())
        return _NOT_FOUND

    @property
    def slug(self):
        return self.moved_to or SLUG

    def _user(self, call):
        if call.login.endswith("[bot]"):
            return 403, {"message": FORBIDDEN}
        return 200, {"login": call.login}

    def _permission(self, call, login):
        role = "read" if login in self.outsiders else "write"
        return 200, {"permission": role, "role_name": role, "user": None}

    def _graphql(self, call):
        return 200, Operation(self, call.login, call.data["query"], call.data.get("variables")).answer()

    def _create_status(self, call, commit):
        if "statuses" in self.denied:
            return 403, {"message": FORBIDDEN}, {"X-Accepted-GitHub-Permissions": "statuses=write"}
        description = call.data["description"]
        if len(description) > 140 or max(description) > "\uffff" or not self.has_commit(commit):
            return _invalid("The description or the commit is wrong")
        self.statuses.setdefault(commit, []).append(call.data)
        return 201, call.data

    def _list_issues(self, call):
        wanted = (issue for issue in self.issues.values() if call.query["labels"] in issue["labels"])
        return self._page(call, list(map(self._show_issue, wanted)))

    def _create_issue(self, call):
        number = max([99, *self.pulls, *self.issues]) + 1
        dropped = {"labels": []} if "triage" in self.denied else {}
        self.issues[number] = call.data | {"number": number, "state": "open"} | dropped
        return 201, self._show_issue(self.issues[number])

    def _show_issue(self, issue):
        labels = [{"name": each} for each in issue["labels"]]
        return issue | {"labels": labels, "html_url": f"https://github.test/{self.slug}/issues/{issue['number']}"}

    def _update_issue(self, call, number):
        if issue := self.issues.get(int(number)):
            issue.update(call.data)
            return 200, self._show_issue(issue)
        pull = self.pulls[int(number)]
        if self.outsiders & set(call.data.get("assignees", ())):
            return _invalid("The assignees are invalid")
        if "triage" not in self.denied:  # GitHub drops these without an error.
            self.set_triage(pull, **call.data)
        return 200, {
            "labels": [{"name": each} for each in pull["labels"]],
            "assignees": [{"login": each} for each in pull["assignees"]],
            "milestone": pull["milestone"] and {"number": pull["milestone"]},
        }

    def _add_assignees(self, call, number):
        added = [each for each in call.data["assignees"] if each not in self.outsiders]
        call.data = {"assignees": self.pulls[int(number)]["assignees"] + added}
        return 201, self._update_issue(call, number)[1]

    def _request_reviews(self, call, number):
        pull = self.pulls[int(number)]
        users, teams = call.data["reviewers"], [f"acme/{each}" for each in call.data["team_reviewers"]]
        if {pull["author"], *self.outsiders} & {*users, *teams}:
            return 422, {"message": "Reviews may only be requested from collaborators."}
        for name in (each for each in (*users, *teams) if each not in pull["requested"]):
            pull["requested"].append(name)
            reviewer = {"combinedSlug" if name in teams else "login": name}
            pull["events"].append({"__typename": "ReviewRequestedEvent", "requestedReviewer": reviewer})
        return 201, self._show(pull, call)

    def _create_pull(self, call):
        head, base = call.data["head"], call.data["base"]
        head = head if ":" in head else f"acme:{head}"
        if call.data.get("head_repo") == SIBLING:
            head = head.replace("acme:", f"{SIBLING}:")
        problem = None
        if any((pull["head"], pull["base"], pull["state"]) == (head, base, "open") for pull in self.pulls.values()):
            problem = f"A pull request already exists for {head}."
        elif self.tip(head) in ("", self.tip(f"acme:{base}")):
            problem = f"No commits between {base} and {head}"
        elif not self.tip(f"acme:{base}"):
            problem = "The base is invalid"
        elif call.data.get("draft") and not self.has_drafts:
            problem = "Draft pull requests are not supported in this repository."
        if problem:
            return _invalid(problem)
        facts = call.data | {"head": head, "author": call.login}
        return 201, self._show(self.add_pull(max([99, *self.pulls, *self.issues]) + 1, **facts), call)

    def _one_pull(self, call, number):
        pull = self.pulls.get(int(number))
        if pull is None:
            return _NOT_FOUND
        pull.update(call.data)
        landed = pull["landed"]
        facts = {"merged": bool(landed), "commits": pull.get("commits", max(len(landed), 1))}
        shown = self._show(pull, call)
        if shown["head"]["sha"] and not call.data:
            owner, branch = pull["head"].split(":")
            self.origin.git("fetch", str(self.forks.get(owner, self.origin).path), f"+{branch}:refs/pull/{number}/head")
        return 200, shown | facts

    def _pulls_of(self, call, commit):
        listed = [pull for pull in self.pulls.values() if pull["state"] == "open" or commit in pull["landed"]]
        return self._page(call, [self._show(pull, call) for pull in listed])

    def _list_comments(self, call, number):
        if int(number) not in self.pulls:
            return _NOT_FOUND
        return self._page(call, [self._show_comment(each) for each in self.comments if each["pr"] == int(number)])

    def _create_comment(self, call, number):
        return 201, self._show_comment(self.add_comment(int(number), call.login, call.data["body"]))

    def _change_comment(self, call, method, number):
        comment = next((each for each in self.comments if each["id"] == int(number)), None)
        if comment is None:
            return _NOT_FOUND
        if method == "DELETE":
            self.comments.remove(comment)
            return 204, None
        comment.update(call.data)
        return 200, self._show_comment(comment)

    def tip(self, label):
        owner, branch = label.split(":")
        return self.forks.get(owner, self.origin).git(
            "rev-parse", "--verify", "-q", f"refs/heads/{branch}", check=False
        )

    def head_slug(self, pull):
        owner = pull["head"].partition(":")[0]
        return {"acme": self.slug, SIBLING: SIBLING}.get(owner, f"{owner}/service")

    def _show(self, pull, call):
        branch, landed = pull["head"].partition(":")[2], pull["landed"]
        shown = {key: pull[key] for key in ("number", "title", "body", "state", "draft")}
        if call.version == "2022-11-28" and not pull.get("hides_merge_commit"):
            shown["merge_commit_sha"] = landed[-1] if landed else "f" * 40  # An open PR has a test merge.
        return shown | {
            "node_id": f"PR_{pull['number']}",
            "user": {"login": pull["author"]},
            "merged_at": pull["merged_at"] if landed else None,
            "url": f"{self.url}/repos/{SLUG}/pulls/{pull['number']}",
            "html_url": f"https://github.test/{SLUG}/pull/{pull['number']}",
            "labels": [{"name": each} for each in pull["labels"]],
            "base": {"ref": pull["base"], "repo": {"full_name": self.slug}},
            "head": {"ref": branch, "sha": self.tip(pull["head"]), "repo": {"full_name": self.head_slug(pull)}},
        }

    def _show_comment(self, comment):
        return {
            "id": comment["id"],
            "body": comment["body"],
            "user": comment["author"] and {"login": comment["author"]},
            "url": f"{self.url}/repos/{SLUG}/issues/comments/{comment['id']}",
            "html_url": f"https://github.test/{SLUG}/pull/{comment['pr']}#issuecomment-{comment['id']}",
        }

    def _page(self, call, items):
        size, page = min(int(call.query.get("per_page", 30)), 100), int(call.query.get("page", 1))
        following = f"{self.url.removesuffix('/api/v3')}{urlsplit(call.target).path}?per_page={size}&page={page + 1}"
        link = {"Link": f'<{following}>; rel="next"'} if len(items) > size * page else {}
        return 200, items[size * (page - 1) : size * page], link


_NOT_FOUND = 404, {"message": "Not Found"}


def _invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}


@dataclass
class _Call:
    login: str | None
    target: str
    data: dict
    version: str | None

    @property
    def query(self):
        return {key: values[0] for key, values in parse_qs(urlsplit(self.target).query).items()}


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # The client may be killed.
            super().handle()

    def do_GET(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(sent := self.rfile.read(size)) < size:
            return
        data = json.loads(sent or "{}")
        status, document, headers = self.server.github.answer(self.command, self.path, self.headers, data)
        exchange = json.loads(json.dumps([self.command, self.path, data, status, document]))
        if exchange not in self.server.github.exchanges:
            self.server.github.exchanges.append(exchange)
        if status:
            body = b"" if document is None else json.dumps(document).encode()
            self.send_response(status)
            for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *arguments):
        pass
