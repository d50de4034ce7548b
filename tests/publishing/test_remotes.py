"""Pushes, remotes and names as they really are."""

from support.repo import RELEASE

ODD = "naïve/版本+#1&a=%41;$(touch`x`)@all"


def test_odd_names_of_branches_and_remotes_are_only_text(project, github, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    project.git("push", "origin", f"{RELEASE}:refs/heads/{ODD}")
    project.git("remote", "rename", "origin", "work")
    project.backport("cherry-pick", "1", "--onto", ODD, expect=0)
    assert project.git("for-each-ref", "--format=%(upstream)", f"refs/heads/{project.branch}") == ""
    project.git("config", "push.default", "matching")
    project.commit("Not to be pushed", {"z.py": "Z = 1\n"}, on=RELEASE)
    project.validate()

    assert "workflows wait for approval" in project.backport("publish", expect=0).err
    assert "unchanged" in project.backport("publish", expect=0).out

    pull = github.pulls[100]
    assert (pull["base"], pull["head"], github.status(project.head)) == (ODD, f"acme:backport/{ODD}/1", "success")
    assert github.tip(f"acme:{RELEASE}") == project.git("rev-parse", f"{RELEASE}^")


def test_a_push_url_may_be_a_fork_and_its_token_is_never_shown(project, github):
    github.forks["me"] = fork = github.origin.clone("fork.git", "--bare")
    url = "https://me:a-secret-in-the-url@github.test/me/service.git"
    project.git("config", f"url.{fork.path}.insteadOf", url)
    project.git("remote", "set-url", "--push", "origin", url)
    project.pick(1)
    hook = project.hook("pre-push", f"echo 'No pushes to {url}' >&2; exit 1")

    said = project.backport("publish", expect=5).err
    assert ("No pushes to" in said, "a-secret" in said, list(github.pulls)) == (True, False, [1])

    hook.unlink()
    project.backport("publish", expect=0)
    assert (github.pulls[100]["head"], github.tip(f"me:{project.branch}")) == (f"me:{project.branch}", project.head)


def test_what_a_person_writes_during_the_push_stays(project, github, monkeypatch):
    project.pick(1)
    project.backport("publish", expect=0)
    project.commit("More", {"b.py": "B = 1\n"})
    answer, pull = github.answer, github.pulls[100]

    def meanwhile(method, target, *more):
        reply = answer(method, target, *more)
        if target.endswith("graphql"):  # The last request before the push.
            pull["body"] += "\n\nMy checklist"
        return reply

    monkeypatch.setattr(github, "answer", meanwhile)
    project.backport("publish", expect=0)

    assert ("`More`" in pull["body"], pull["body"][-12:]) == (True, "My checklist")
