"""The fake GitHub's GraphQL. It knows our operations by name, and answers with the fields that they ask for."""

import re

_DRAFTS = ("ConvertToDraftEvent", "ReadyForReviewEvent")
_MERGES = ("AutoMergeEnabledEvent", "AutoSquashEnabledEvent", "AutoRebaseEnabledEvent", "AutoMergeDisabledEvent")
_CHOICES = ("UnlabeledEvent", "UnassignedEvent", "DemilestonedEvent", "ReviewRequestedEvent")
FORBIDDEN = "Resource not accessible by integration"


class Operation:
    def __init__(self, github, login, text, variables):
        self.github, self.login, self.text, self.variables = github, login, text, variables or {}
        self.errors = []

    def answer(self):
        kind, name = re.match(r"(query|mutation) (\w*)", self.text).groups()
        if kind == "mutation":
            data = {name: self._mutate(name, self.variables["input"])}
        elif name:
            data = {"repository": getattr(self, f"_{name.lower()}")()}
        else:
            data = {"viewer": {"login": self.login.removesuffix("[bot]")}}
        return {"data": data} | ({"errors": self.errors} if self.errors else {})

    def _fail(self, kind, message, *path):
        self.errors.append({"type": kind, "path": list(path), "message": message})

    def _mutate(self, name, fields):
        github = self.github
        pull = github.pulls[int(fields["pullRequestId"].removeprefix("PR_"))]
        if "contents" in github.denied:
            return self._fail("FORBIDDEN", FORBIDDEN, name)
        if name == "enablePullRequestAutoMerge":
            head = github.tip(pull["head"])
            # Branch protection requires our status, and nothing else.
            for wrong, message in (
                (pull["draft"], "Pull request is a draft"),
                (fields["expectedHeadOid"] != head, "Head branch was modified"),
                (github.status(head) == "success" and not github.requires_review, "Pull request is in clean status"),
            ):
                if wrong:
                    return self._fail("UNPROCESSABLE", message, name)
            github.set_auto_merge(pull, fields["mergeMethod"])
        elif name == "disablePullRequestAutoMerge":
            github.set_auto_merge(pull, None)
        elif not github.has_drafts:
            return self._fail("FORBIDDEN", f"{self.login} does not have permission to convert it to draft.", name)
        else:
            github.set_draft(pull, {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[name])
        return {"clientMutationId": None}

    def _overview(self):
        github, variables = self.github, self.variables
        tip = github.tip("acme:" + variables["base"].removeprefix("refs/heads/"))
        data = {"ref": {"target": {"oid": tip}} if tip else None, "object": self._commit()}
        if variables["opened"]:
            data["pullRequest"] = self._own_pull(github.pulls[variables["number"]])
        return data | self._numbered(self._source)

    def _pulls(self):
        variables, newest_first = self.variables, sorted(self.github.pulls.values(), key=lambda pull: -pull["number"])
        data = {}
        if variables["from"]:
            wanted = [pull for pull in newest_first if pull["head"].partition(":")[2] == variables["branch"]]
            data["from"] = self._page(list(map(self._pull, wanted)))
        if variables["into"]:
            wanted = [pull for pull in newest_first if (pull["base"], pull["state"]) == (variables["base"], "open")]
            data["into"] = {"nodes": list(map(self._pull, wanted[:100]))}
        return data

    def _release(self):
        variables = self.variables
        labels = {label.lower() for label in variables.get("labels") or ()}
        pulls = [
            pull
            for pull in sorted(self.github.pulls.values(), key=lambda pull: -pull["number"])
            if ("MERGED" if pull["landed"] else pull["state"].upper()) in variables["states"]
            if variables.get("base", pull["base"]) == pull["base"]
            if not labels or labels & {label.lower() for label in pull["labels"]}
        ]
        page = self._page(pulls)
        return {"pullRequests": page | {"nodes": list(map(self._pull_with_status, page["nodes"]))}}

    def _pull_with_status(self, pull):
        shown = self._pull(pull)
        statuses = self.github.statuses.get(shown["headRefOid"], [])
        ours = [each for each in statuses if each["context"] == self.variables["context"]]
        context = {"state": ours[-1]["state"].upper(), "description": ours[-1].get("description")} if ours else None
        status = {"context": context} if statuses else None
        if "statuses" in self.github.denied:
            status = self._fail("FORBIDDEN", FORBIDDEN, "repository", "pullRequests", "nodes", 0, "commits")
        return shown | {"commits": {"nodes": [{"commit": {"oid": shown["headRefOid"], "status": status}}]}}

    def _pull(self, pull):
        github, number, landed = self.github, pull["number"], pull["landed"]
        login = pull["author"].removesuffix("[bot]")
        return {
            "id": f"PR_{number}",
            "number": number,
            "title": pull["title"],
            "body": pull["body"] or "",
            "url": f"https://github.test/{github.slug}/pull/{number}",
            "state": "MERGED" if landed else pull["state"].upper(),
            "baseRefName": pull["base"],
            "headRefName": pull["head"].partition(":")[2],
            "headRefOid": github.tip(pull["head"]),
            "isCrossRepository": github.head_slug(pull) != github.slug,
            "mergeCommit": {"oid": landed[-1]} if landed else None,
            "author": {"__typename": "User" if login == pull["author"] else "Bot", "login": login},
            "headRepository": {"nameWithOwner": github.head_slug(pull)},
            "labels": _triage(pull)["labels"],
        }

    def _descriptions(self):
        return self._numbered(lambda pull: {"body": pull["body"] or ""})

    def _numbered(self, describe):
        data = {}
        for alias, number in re.findall(r"(pr\d+): pullRequest\(number: (\d+)\)", self.text):
            pull = self.github.pulls.get(int(number))
            missing = f"Could not resolve to a PullRequest with the number of {number}."
            data[alias] = describe(pull) if pull else self._fail("NOT_FOUND", missing, "repository", alias)
        return data

    def _checks(self):
        return {"object": self._commit()}

    def _commit(self):
        github, head = self.github, self.variables["head"]
        if not github.has_commit(head):
            return None
        latest = {each["context"]: each for each in github.statuses.get(head, [])}
        contexts = {
            name: {"state": each["state"].upper(), "description": each.get("description")}
            | {"targetUrl": each.get("target_url")}
            for name, each in latest.items()
        }
        commit = {}
        if "context" in self.variables:
            commit["status"] = {"context": contexts.get(self.variables["context"])} if contexts else None
            if "statuses" in github.denied:
                commit["status"] = self._fail("FORBIDDEN", FORBIDDEN, "repository", "object", "status")
        if self.variables.get("checks", True):
            listed = [*github.check_runs.get(head, []), *({"context": name} | each for name, each in contexts.items())]
            rollup = {"contexts": self._page(listed)} if listed else None
            if "checks" in github.denied:
                rollup = self._fail("FORBIDDEN", FORBIDDEN, "repository", "object", "statusCheckRollup")
            commit["statusCheckRollup"] = rollup
        return commit

    def _own_pull(self, pull):
        def events(kinds):
            return [each for each in pull["events"] if each["__typename"] in kinds]

        return _triage(pull) | {
            "isDraft": pull["draft"],
            "autoMergeRequest": pull["auto_merge"] and {"mergeMethod": pull["auto_merge"]},
            "drafts": {"nodes": events(_DRAFTS)},
            "merges": {"nodes": events(_MERGES)},
            "choices": _first_page(events(_CHOICES)),
        }

    def _source(self, pull):
        comments = [each for each in self.github.comments if each["pr"] == pull["number"]]
        return _triage(pull) | {
            "author": {} if pull["author"].endswith("[bot]") else {"login": pull["author"]},
            "reviewRequests": {"nodes": [{"requestedReviewer": {"login": each}} for each in pull["requested"]]},
            "latestOpinionatedReviews": {"nodes": [{"author": {"login": each}} for each in pull["reviewed"]]},
            "comments": _first_page(
                [{"viewerDidAuthor": each["author"] == self.login, "body": each["body"]} for each in comments]
            ),
        }

    def _merged(self):
        variables = self.variables
        labels = {label.lower() for label in variables.get("labels") or ()}
        pulls = [
            pull
            for pull in self.github.pulls.values()
            if pull["state"] == "closed" and variables.get("base", pull["base"]) == pull["base"]
            if not labels or labels & {label.lower() for label in pull["labels"]}
            if variables.get("milestone", pull["milestone"]) == pull["milestone"]
        ]
        listed = [
            {
                "number": pull["number"],
                "title": pull["title"],
                "baseRefName": pull["base"],
                "mergedAt": pull["merged_at"] if pull["landed"] else None,
                "closedAt": pull["merged_at"],
                "updatedAt": pull.get("updated_at", pull["merged_at"]),
                "mergeCommit": {"oid": pull["landed"][-1]} if pull["landed"] else None,
                "author": {"login": pull["author"]},
                "labels": _triage(pull)["labels"],
            }
            for pull in pulls
        ]
        listed.sort(key=lambda each: each["updatedAt" if "UPDATED_AT" in self.text else "number"], reverse=True)
        page = {"pullRequests": self._page(listed)}
        return {"milestone": page} if "milestone" in variables else page

    def _label(self):
        known = {label.lower(): {"name": label} for pull in self.github.pulls.values() for label in pull["labels"]}
        return {"label": known.get(self.variables["label"].lower()), "labels": {"nodes": list(known.values())[:100]}}

    def _milestones(self):
        listed = [{"number": number, "title": title} for number, title in self.github.milestones.items()]
        return {"milestones": self._page(listed)}

    def _page(self, items):
        start = int(self.variables.get("after") or 0)
        info = {"hasNextPage": len(items) > start + 100, "endCursor": str(start + 100)}
        return {"pageInfo": info, "nodes": items[start : start + 100]}


def _first_page(items):
    return {"pageInfo": {"hasNextPage": len(items) > 100}, "nodes": items[:100]}


def _triage(pull):
    return {
        "labels": {"nodes": [{"name": each} for each in pull["labels"]]},
        "assignees": {"nodes": [{"login": each} for each in pull["assignees"]]},
        "milestone": pull["milestone"] and {"number": pull["milestone"]},
    }
