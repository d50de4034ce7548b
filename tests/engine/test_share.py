"""A check needs a pass, and `share` gives the sides what only the checkout has."""

import hashlib
import io
import shutil
import tracemalloc

import pytest

from backport.cli.main import handle_errors
from backport.git.repository import Repository
from backport.validating.prepare import describe_validation
from backport_evidence.model.run import Finding, Verdict
from backport_evidence.storage.bundle import Bundle
from backport_evidence.verdicts.whole_check import require_a_pass
from backport_validators.distributed.ray_task import make_task, run_task

BASE = ("--base", "HEAD^")
WEIGHTS = b"weights"
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(WEIGHTS).hexdigest()}\nsize 7\n"


def configure(repo, run, top=""):
    repo.write(
        {"backport.toml": f"{top}\n[check.static]\nenabled = false\n[check.u]\nkind = 'command'\nrun = '''{run}'''"}
    )


@pytest.fixture
def project(repo):
    repo.commit("Ignore", {".gitignore": "__pycache__/\n/data\n/store\nnode_modules/\n", "lib/version": "base"})
    repo.commit("Change", {"lib/version": "head"})
    repo.write({"data/w": "1"})
    return repo


@pytest.mark.parametrize(
    ("verdicts", "blocks"),
    [
        (["preexisting", "skipped"], True),
        (["regressed"], True),
        (["preexisting", "passed"], False),
        (["preexisting", "fixed"], False),
        (["skipped"], False),
    ],
)
def test_old_and_quarantined_failures_are_no_pass(verdicts, blocks):
    findings = [Finding("u", name, Verdict(name), quarantined=name == "regressed") for name in verdicts]

    assert any(finding.blocks for finding in require_a_pass("u", findings)) == blocks


def test_a_failure_names_the_ignored_path_and_share_provides_it(project):
    configure(project, "cat data/w")
    findings = project.validate(*BASE, expect=4).findings("u")
    assert findings["u"]["verdict"] == "not-run"
    assert '`share = ["data/"]`' in findings["(share)"]["detail"]

    configure(project, "grep 1 data/w && echo 2 > data/w", 'share = ["data/"]')
    assert project.validate(*BASE, expect=0).json["warnings"] == []
    assert project.read("data/w") == "1"

    project.write({"data/w": "33"})
    project.validate(*BASE, expect=4)  # The pass is not carried over.


def test_a_failure_that_only_shows_an_ignored_name_gets_no_advice(project):
    configure(project, "echo wrong data in data/w; echo data not found; false")

    assert list(project.validate(*BASE, expect=4).findings("u")) == ["u"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_modules_is_named_behind_a_missing_module(project):
    project.write({"node_modules/pad/index.js": ""})
    configure(project, """node -e "require('pad')" """)

    assert '["node_modules/"]' in project.validate(*BASE, expect=4).findings("u")["(share)"]["detail"]


@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_in_a_shared_folder_leads_into_the_side(project, absolute):
    (project.path / "data/lib").symlink_to(project.path / "lib" if absolute else "../lib")
    configure(project, "grep base data/lib/version", 'share = ["data"]')

    assert project.validate(*BASE, expect=1).verdicts("u") == {"u": "regressed"}


def test_a_shared_link_to_another_disk_is_copied(project, tmp_path):
    (project.path / "data").rename(tmp_path / "disk")
    (project.path / "data").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/latest").symlink_to("w")
    configure(project, "echo 2 > data/latest && grep 2 data/w", 'share = ["data"]')

    project.validate(*BASE, expect=0)
    assert project.read("data/w") == "1"


def test_the_content_behind_a_pointer_is_named_and_shared(repo):
    repo.commit("Store", {".gitattributes": "*.bin filter=lfs\n", "models/w.bin": POINTER})
    repo.commit("Change", {"run.sh": "true"})
    repo.git("update-index", "--assume-unchanged", "models/w.bin")
    repo.write({"models/w.bin": WEIGHTS})
    configure(repo, "cat models/w.bin; grep -q weights models/w.bin")
    assert '["models/w.bin"]' in repo.validate(*BASE, expect=4).findings("u")["(share)"]["detail"]

    configure(repo, "grep -q weights models/w.bin", 'share = ["models/"]')
    assert repo.validate(*BASE, expect=0).json["warnings"] == []


def test_an_entry_that_gives_nothing_is_a_warning_and_one_outside_is_refused(project):
    configure(project, "true", 'share = ["store/", "lib"]')
    missing, tracked = project.validate(*BASE, expect=0).json["warnings"]
    assert "the checkout lacks it" in missing
    assert "git ignores nothing there" in tracked

    for entry in ("../x", "/x", "."):
        configure(project, "true", f'share = ["{entry}"]')
        project.backport("validate", *BASE, expect=2)


@pytest.mark.slow
def test_a_new_test_that_lacks_ignored_data_is_not_run(project):
    project.commit("Test", {"tests/test_n.py": "def test_it():\n    assert open('data/w').read()\n"})
    assert project.validate(*BASE, expect=4).verdicts("tests") == {"test_it": "not-run"}

    project.write({"backport.toml": 'share = ["data"]'})
    assert project.validate(*BASE, expect=0).json["warnings"] == []


@pytest.mark.slow
@pytest.mark.parametrize(("other", "code"), [("True", 0), ("False", 4)])
def test_shards_need_one_pass_between_them(repo, tmp_path, other, code):
    tests = {"test_a.py": "def test_a():\n    assert False\n", "test_b.py": f"def test_b():\n    assert {other}\n"}
    repo.commit("Tests", tests | {"backport.toml": "[check.tests]\nkind = 'pytest'\nselect = 'all'\n"})
    repo.commit("Prose", {"README.md": "Hi"})
    for number in (1, 2):
        repo.validate(*BASE, "--shard", f"{number}/2", "--export", tmp_path / f"{number}.zip", expect=0)

    repo.backport("merge", tmp_path / "1.zip", tmp_path / "2.zip", expect=code)

    repo.validate(*BASE, "--shard", "1/2", expect=0)
    ids = [finding["id"] for finding in repo.backport("report", "--json").json["findings"]]
    assert len(ids) == len(set(ids))


def test_a_large_entry_of_files_stays_on_disk(project):
    size = 64 * 2**20
    with (project.path / "big").open("wb") as file:
        file.truncate(size)
    configure(project, f"test $(wc -c < big) = {size}", 'files = ["big"]')

    tracemalloc.start()
    try:
        project.validate(*BASE, expect=0)
        assert tracemalloc.get_traced_memory()[1] < size / 2
    finally:
        tracemalloc.stop()


def test_running_out_of_memory_is_no_bug():
    errors = []

    assert handle_errors(lambda: len(bytes(2**62)), lambda *error: errors.append(error)) == 5
    assert "out of memory" in errors[0][0]


def test_a_node_gets_large_files_and_says_that_it_lacks_share(project):
    project.write({"big": bytes(2**21)})
    configure(project, "test -s big && test ! -e data", 'files = ["big"]\nshare = ["data"]')
    plan = describe_validation(Repository(project.path), base="HEAD^", head=None, config=None)
    task = make_task(plan.repository.git, plan.change, plan.subject, plan.series, plan.loaded, plan.warnings)
    project.write({"big": None})

    run = plan.merge([Bundle("node", io.BytesIO(run_task(task, ["u"], with_devices=True)))])

    assert run.verdict == "passed"
    assert "--ray does not send what `share` names" in run.warnings[0]
