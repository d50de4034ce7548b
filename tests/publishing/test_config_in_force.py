"""Neither the series, the checkout nor a trial with --config changes a verdict unnoticed."""

import shutil

import pytest

from support.repo import RELEASE

pytestmark = pytest.mark.slow

GATE = "test ! -e a.py || test ! -e $HOME/broken"


def command(run, top=""):
    checks = f"[check.static]\nenabled = false\n[check.gate]\nkind = 'command'\nrun = '{run}'\n"
    return f"diff-coverage = 'off'\n{top}\n{checks}"


@pytest.fixture
def trial(project, tmp_path):
    """Picks, and returns a function that validates under another configuration."""
    project.pick(1)

    def validate(text, *more, expect):
        (tmp_path / "trial.toml").write_text(text)
        return project.backport("validate", "--config", tmp_path / "trial.toml", *more, expect=expect)

    return validate


def test_a_trial_does_not_lift_a_failure_that_it_does_not_pass(project, trial, github, tmp_path):
    project.validate(passing=False)
    trial(command("true"), expect=1)
    project.backport("clean", expect=0)
    assert "Run 1 found this under another configuration" in trial(command("true; true"), expect=1).out
    for form in ("html", "junit", "json"):
        assert "another configuration" in project.backport("report", "--format", form, expect=0).out
    project.backport("publish", expect=0)
    assert github.status(project.head) == "failure"

    (tmp_path / "home/broken").unlink()
    trial(command(GATE, "env = {A = '1'}"), expect=0)
    project.backport("publish", expect=0)
    assert github.status(project.head) == "success"

    trial(command("true"), expect=1)  # One trial's pass does not speak for another.


def test_a_trial_with_no_failure_before_it_counts(project, trial, github):
    project.validate(passing=False)
    project.validate()

    assert "Passed: " in trial(command("true"), expect=0).out
    project.backport("publish", expect=0)
    assert github.status(project.head) == "success"


def test_editing_the_configuration_in_force_names_the_earlier_failure(project, trial):
    project.validate(passing=False)
    project.write({"backport.toml": command("true")})

    for result in (project.backport("validate", expect=0), trial(command("true", "# A copy."), expect=0)):
        assert "gate regressed in run 1" in result.out
        assert "Passed with 1 warning" in result.out


@pytest.mark.parametrize("posting", ["publish", "comment"])
def test_a_trial_leaves_another_clones_failure(project, trial, github, posting):
    project.configure('draft = true\nauto-merge = "squash"')
    project.validate(passing=False)
    project.backport("publish", expect=0)
    shutil.rmtree(project.path / ".git/backport")
    trial(command("true"), expect=0)

    result = project.backport(posting, expect=0)

    assert "another clone set it" in result.err
    assert "Do not merge" in result.out
    assert "1 regressed in `gate`" in github.comments[0]["body"]
    pull = github.pulls[100]
    assert (github.status(project.head), pull["draft"], pull["auto_merge"]) == ("failure", True, None)

    trial(command("true"), "--in-force", expect=0)
    project.backport(posting, expect=0)
    assert github.status(project.head) == "success"


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"backport.toml": "[check.unit]\nkind = 'pytest'\nenabled = false\nquarantine = ['t.py']\n"}, "puts t.py in"),
        ({"checks/old.sh": "true; true"}, "own checks, in checks/old.sh."),
        ({"checks/new.sh": "true"}, None),
        ({"backport.toml": "[github]\ndraft = true\n"}, None),
        ({"pyproject.toml": "[project]\nname = 'backport-user'\n"}, None),
    ],
)
@pytest.mark.parametrize("committed", [True, False])
def test_a_change_to_the_configuration_is_a_warning(repo, change, warning, committed):
    config = command("true", "files = ['checks/']")
    repo.commit("Configure", {"backport.toml": config, "checks/old.sh": "true"})
    change = {name: config + text if name == "backport.toml" else text for name, text in change.items()}
    repo.commit("Change", {"run.sh": "true"} | (change if committed else {}))
    if not committed:
        repo.write(change)
        (name,) = change
        warning = f"Uncommitted changes to {name} decided" if warning or name.startswith("checks/") else None

    warnings = [text for text in repo.validate("--base", "HEAD^", expect=0).json["warnings"] if "not see" not in text]

    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_a_partial_run_prints_the_verdict_that_it_exits_by(project):
    project.pick(1)
    project.write({"backport.toml": command("true") + "[check.other]\nkind = 'command'\nrun = 'true'\n"})

    own, whole, _ = project.backport("validate", "--only", "gate", expect=0).out.splitlines()[-3:]

    assert own.startswith("Partial run: nothing blocks in `gate`")
    assert whole.startswith("The evidence as a whole is: Incomplete")


def test_a_failure_leads_the_headline_and_the_status_of_unmerged_code(project, github):
    project.git("switch", "-c", "topic", RELEASE)
    project.pick(project.commit("A change", {"a.py": "A = 2\n"}), "--allow-unmerged")
    project.validate(passing=False)

    project.backport("publish", expect=0)

    assert github.statuses[project.head][-1]["description"].startswith("Do not merge")
    assert "had not been merged when picked" in github.comments[0]["body"].splitlines()[1]
