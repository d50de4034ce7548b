import pytest

from support.repo import RELEASE

# The verdict follows a file outside the repository, so one commit can pass and then fail.
CHECKS = """
diff-coverage = "off"
[check.static]
enabled = false
[check.gate]
kind = "command"
run = "test ! -e a.py || test ! -e $HOME/broken"
"""


@pytest.fixture
def project(repo, github, tmp_path):
    """PR 1 is merged, with labels and people. `configure` writes [github]; `validate` gives the verdict asked for."""
    landed = repo.commit("Add a (#1)", {"a.py": "A = 1\n"})
    repo.git("push", "origin", "main")
    labels = ["bug", f"backport {RELEASE}", "backport release/2.0"]
    people = {"assignees": ["ann"], "reviewed": ["bob", "release-manager"], "requested": ["cy"]}
    github.add_pull(1, title="Add a", landed=[landed], labels=labels, milestone=7, **people)

    def validate(*, passing=True):
        broken = tmp_path / "home/broken"
        broken.unlink(missing_ok=True) if passing else broken.touch()
        repo.backport("validate", "--fresh", expect=0 if passing else 1)

    repo.configure = lambda table="": repo.write({"backport.toml": f"{CHECKS}[github]\n{table}"})
    repo.validate = validate
    repo.configure()
    return repo
