"""A GitHub that keeps state, on loopback, in front of a real bare repository."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qs, urlsplit

SLUG = "acme/service"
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
        self.comments = []
        self.requests = []
        self.faults = []
        self._ids = count(1000)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.github = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/api/v3"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [request for request in self.requests if not request.startswith(("GET", "POST /api/graphql"))]

    def add_pull(self, number, *, title="A change", base="main", head="acme:topic", landed=(), state=None, **more):
        """`landed` are the commits that merging it put on its base."""
        state = state or ("closed" if landed else "open")
        facts = {"number": number, "title": title, "body": None, "base": base, "head": head}
        self.pulls[number] = facts | {"landed": landed, "state": state} | more
        return self.pulls[number]

    def add_comment(self, number, author, body):
        self.comments.append({"id": next(self._ids), "pr": number, "author": author, "body": body})
        return self.comments[-1]

    def answer(self, method, target, headers, data):
        request = f"{method} {urlsplit(target).path}"
        self.requests.append(request)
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
            return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": "Body is too long"}]}
        call = _Call(_LOGINS.get(token), target, data, headers.get("X-GitHub-Api-Version"))
        for pattern, handler in (
            ("GET /user", self._user),
            ("POST /api/graphql", self._viewer),
            ("GET /pulls", self._list_pulls),
            ("POST /pulls", self._create_pull),
            (r"(?:GET|PATCH) /pulls/(\d+)", self._one_pull),
            (r"GET /commits/(\w+)/pulls", self._pulls_of),
            (r"GET /issues/(\d+)/comments", self._list_comments),
            (r"POST /issues/(\d+)/comments", self._create_comment),
            (r"(PATCH|DELETE) /issues/comments/(\d+)", self._change_comment),
        ):
            if match := re.fullmatch(pattern, request.replace("/api/v3", "").replace(f"/repos/{SLUG}/", "/")):
                return handler(call, *match.groups())
        return _NOT_FOUND

    def _user(self, call):
        if call.login.endswith("[bot]"):
            return 403, {"message": "Resource not accessible by integration"}
        return 200, {"login": call.login}

    def _viewer(self, call):
        return 200, {"data": {"viewer": {"login": call.login.removesuffix("[bot]")}}}

    def _list_pulls(self, call):
        wanted = [
            pull
            for pull in self.pulls.values()
            if all(call.query.get(key, pull[key]) == pull[key] for key in ("state", "head", "base"))
        ]
        return self._page(call, [self._show(pull) for pull in wanted])

    def _create_pull(self, call):
        head, base = call.data["head"], call.data["base"]
        problem = None
        if any((pull["head"], pull["base"], pull["state"]) == (head, base, "open") for pull in self.pulls.values()):
            problem = f"A pull request already exists for {head}."
        elif self._tip(head) in ("", self._tip(f"acme:{base}")):
            problem = f"No commits between {base} and {head}"
        if problem:
            return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": problem}]}
        return 201, self._show(self.add_pull(max(self.pulls, default=99) + 1, **call.data))

    def _one_pull(self, call, number):
        pull = self.pulls.get(int(number))
        if pull is None:
            return _NOT_FOUND
        pull.update(call.data)
        landed = pull["landed"]
        facts = {"merged": bool(landed), "commits": pull.get("commits", max(len(landed), 1))}
        if call.version == "2022-11-28" and not pull.get("hides_merge_commit"):
            facts["merge_commit_sha"] = landed[-1] if landed else "f" * 40  # An open PR has a test merge.
        return 200, self._show(pull) | facts

    def _pulls_of(self, call, commit):
        listed = [pull for pull in self.pulls.values() if pull["state"] == "open" or commit in pull["landed"]]
        return self._page(call, [self._show(pull) for pull in listed])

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

    def _tip(self, label):
        owner, branch = label.split(":")
        return self.forks.get(owner, self.origin).git(
            "rev-parse", "--verify", "-q", f"refs/heads/{branch}", check=False
        )

    def _show(self, pull):
        return {key: pull[key] for key in ("number", "title", "body", "state")} | {
            "url": f"{self.url}/repos/{SLUG}/pulls/{pull['number']}",
            "html_url": f"https://github.test/{SLUG}/pull/{pull['number']}",
            "base": {"ref": pull["base"]},
            "head": {"ref": pull["head"].split(":")[1], "sha": self._tip(pull["head"])},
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
    def do_GET(self):
        data = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, document, headers = self.server.github.answer(self.command, self.path, self.headers, data)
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
