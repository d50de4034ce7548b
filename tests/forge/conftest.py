import pytest

from support.repo import RELEASE
from support.sites import FakeSite

# The verdict follows a file outside the repository, so one commit can pass and then fail. So does a token in sight.
CHECKS = """
diff-coverage = "off"
[check.static]
enabled = false
[check.gate]
kind = "command"
run = "! env | grep -E '^(GITHUB|GITEA)_TOKEN' && (test ! -e a.py || test ! -e $HOME/broken)"
"""


@pytest.fixture(params=["fake GitHub", "Gitea"])
def site(request, repo):
    if request.param == "Gitea":
        return request.getfixturevalue("gitea")
    return FakeSite(repo, request.getfixturevalue("github"))


@pytest.fixture
def work(tmp_path):
    return Work(tmp_path / "home/broken")


class Work:
    """The steps that these tests share."""

    def __init__(self, broken):
        self._broken = broken

    def propose(self, repo, branch, *changes, start="main"):
        """Makes a branch with one commit for each set of files."""
        repo.git("switch", "--create", branch, start)
        commits = [repo.commit(f"Change {' '.join(files)}", files) for files in changes]
        repo.git("switch", "main")
        return commits

    def merge_a_fix(self, site, **facts):
        """Merges PR 1, which this clone has not fetched."""
        self.propose(site.repo, "fix", {"a.py": "A = 1\n"})
        site.repo.git("push", "origin", "fix")
        site.squash(site.open_pull("fix", "main", "Add a", **facts))

    def configure(self, repo, table=""):
        repo.write({"backport.toml": f"{CHECKS}[github]\n{table}"})

    def validate(self, repo, *, passing=True):
        self._broken.unlink(missing_ok=True) if passing else self._broken.touch()
        repo.backport("validate", "--fresh", expect=0 if passing else 1)

    def publish(self, repo, *options):
        return repo.backport("publish", "--json", *options, expect=0).json

    def start(self, site, table="", **facts):
        self.merge_a_fix(site, **facts)
        self.configure(site.repo, table)
        assert site.repo.backport("cherry-pick", 1, "--onto", RELEASE, "--json", expect=0).states == [(1, "clean")]
