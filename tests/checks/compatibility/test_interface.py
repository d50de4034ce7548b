import sys

import pytest

from backport_evidence.verdicts.compatibility import Severity
from backport_validators.checks.compatibility.interface.search import interface_changes
from backport_validators.system.git import Git
from backport_validators.system.git_trees import Change
from support.suites import NO_COVERAGE

ARGPARSE = """\
import argparse
from app.limits import PORT, Mode

def common(parser):
    parser.add_argument("--log")

def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("-v", "--verbose", action="store_true")
    parser.add_argument("--cache", action=argparse.BooleanOptionalAction)
    commands = parser.add_subparsers()
    sub = commands.add_parser("serve", aliases=["s"])
    common(sub)
    group = sub.add_argument_group("network")
    group.add_argument("--port", default=PORT)
    group.add_argument("--mode", choices=[mode.value for mode in Mode])
    sub.add_argument("model")
    sub = commands.add_parser("bench")
    sub.add_argument("--port", default=60 * 60)
    sub.add_argument("--log")
    sub.add_argument("--kind", choices=("a", "b"))
"""
CLICK = """\
import click

@click.group()
def cli(): ...

@cli.command()
@click.option("--color/--no-color", default=True)
@click.option("--size", type=click.Choice(["s", "l"]), envvar="APP_SIZE")
def draw_all(color, size): ...

@cli.command("wipe")
@click.option("--size")
def clear(size): ...
"""
TYPER = """\
import typer
from typing import Annotated

app = typer.Typer()

@app.command()
def run(name: str, max_len: int = 5, depth: Annotated[int, typer.Option("--deep")] = 1): ...

@app.command()
def stop(force: bool = typer.Option(False, "--force")): ...
"""
ENVS = """\
import os
NAME = "APP_HOST"
host = os.environ.get(NAME, "localhost")
token = os.getenv("APP_TOKEN")
home = os.getenv("HOME", "/")
environment_variables = {
    "APP_WORKERS": lambda: int(os.getenv("APP_WORKERS", "4")),
    "APP_START": env_with_choices("APP_START", "fork", ["fork", "spawn"]),
}
"""
ROUTES = """\
router = APIRouter(prefix="/v1")

@router.post("/chat")
def chat(): ...

@router.get("/models/{name}")
def model(name): ...

@site.route("/health", methods=["GET", "HEAD"])
def health(): ...
"""
FILES = {
    "app/__init__.py": "",
    "app/limits.py": "import enum\nPORT = 8000\nclass Mode(enum.Enum):\n    A = 'fast'\n    B = 'slow'\n",
    "app/cli.py": ARGPARSE,
    "app/draw.py": CLICK,
    "app/jobs.py": TYPER,
    "app/envs.py": ENVS,
    "app/api.py": ROUTES,
    "app/server.py": "from app import api\napp = FastAPI()\napp.include_router(api.router, prefix='/ai')\n",
}
GONE, UNREAD = "It was removed", "It is no longer read"


def search(repo, base, head, **options):
    repo.commit("Base", base)
    repo.commit("Head", head)
    return {found.id: found for found in interface_changes(Change(Git(repo.path), "HEAD^", "HEAD"), **options)}


def edited(name, old, new):
    path = f"app/{name}.py"
    assert old in FILES[path]
    return {path: FILES[path].replace(old, new)}


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("cli", '"-v", ', "", {"-v": GONE}),
        ("cli", "argparse.BooleanOptionalAction", '"store_true"', {"--no-cache": GONE, "--cache": "None to False"}),
        ("cli", '"store_true"', '"store_false"', {"--verbose": "from False to True"}),
        ("cli", 'group.add_argument("--port", default=PORT)', "", {"serve --port": GONE}),
        ("cli", 'sub.add_argument("--log")', "", {"bench --log": GONE}),
        ("cli", ', aliases=["s"]', "", {"s": GONE}),
        ("cli", '"bench"', '"time"', {"bench": GONE}),
        ("cli", '("a", "b")', '("a", "c")', {"bench --kind": "no longer accepts b"}),
        ("cli", '"--kind"', '"--kind", required=True', {"bench --kind": "now required"}),
        ("cli", "common(sub)", 'sub.add_argument("--key", required=True)', {"serve --key": "new, and required"}),
        ("cli", "common(sub)", "common(sub); sub.set_defaults(port=1)", {"serve --port": "from 8000 to 1"}),
        ("limits", "8000", "9000", {"serve --port": "from 8000 to 9000"}),
        ("limits", "    B = 'slow'\n", "", {"serve --mode": "no longer accepts slow"}),
        ("draw", "/--no-color", "", {"draw-all --no-color": GONE}),
        ("draw", '"s", ', "", {"draw-all --size": "no longer accepts s"}),
        ("draw", '@click.option("--size")\n', "", {"wipe --size": GONE}),
        ("draw", ', envvar="APP_SIZE"', "", {"$APP_SIZE": UNREAD}),
        ("jobs", "max_len", "length", {"run --max-len": GONE}),
        ("jobs", "] = 1", "] = 2", {"run --deep": "from 1 to 2"}),
        ("jobs", "Option(False", "Option(...", {"stop --force": "now required"}),
        ("envs", "APP_HOST", "APP_ADDRESS", {"$APP_HOST": UNREAD}),
        ("envs", '"4"', '"8"', {"$APP_WORKERS": "from '4' to '8'"}),
        ("envs", ', "spawn"', "", {"$APP_START": "no longer accepts spawn"}),
        ("envs", 'getenv("APP_TOKEN")', 'environ["APP_TOKEN"]', {"$APP_TOKEN": "now required"}),
        ("api", "router.post", "router.put", {"POST /ai/v1/chat": GONE}),
        ("api", ', "HEAD"', "", {"HEAD /health": GONE}),
        ("server", "/ai", "/ml", {"POST /ai/v1/chat": GONE, "GET /ai/v1/models/{name}": GONE}),
        # None of these changes what a user can type or send.
        ("cli", '"--kind"', '"--type", "--kind"', {}),
        ("cli", "60 * 60", '\n        "3600"', {}),
        ("cli", "default=PORT", "default=8000", {}),
        ("cli", "main", "build_parser", {}),
        ("cli", '"model"', '"model_tag"', {}),
        ("cli", '("a", "b")', '["c", "b", "a"]', {}),
        ("cli", 'sub.add_argument("--log")', "common(sub)", {}),
        ("cli", 'sub.add_argument("--log")', 'for flag in ("--log", "--x"): sub.add_argument(flag)', {}),
        ("draw", "def clear", "def erase", {}),
        ("jobs", "max_len: int = 5", 'length: int = typer.Option(5, "--max-len")', {}),
        ("envs", 'os.getenv("HOME", "/")', "None", {}),
        ("envs", 'os.environ.get(NAME, "localhost")', 'os.getenv("APP_HOST") or "localhost"', {}),
        ("api", "{name}", "{model_id}", {}),
    ],
)
def test_an_edit(repo, name, old, new, expected):
    found = search(repo, FILES, edited(name, old, new))

    assert found.keys() == expected.keys()
    for id, text in expected.items():
        assert text in found[id].detail
        assert (found[id].severity, found[id].paths) == (Severity.CHANGED, (f"app/{name}.py",))


def test_what_moves_to_another_file_is_kept(repo):
    repo.git("config", "color.ui", "always")  # The search for the other file must not read colours as its name.
    names = ("cli", "draw", "jobs", "envs")
    head = {f"app/{name}.py": "" for name in names} | {f"app/new_{name}.py": FILES[f"app/{name}.py"] for name in names}

    assert search(repo, FILES, head) == {}


def test_a_variable_that_another_file_reads_is_kept_unless_that_is_a_test(repo):
    others = {"app/other.py": "os.getenv('APP_TOKEN')\n", "tests/test_a.py": "os.getenv('APP_HOST')\n"}
    head = {"app/envs.py": ENVS.replace("token = ", "# ").replace("host = ", "# ")}

    assert list(search(repo, FILES | others, head)) == ["$APP_HOST"]


def test_a_flag_that_goes_to_another_command_is_gone_from_the_first(repo):
    text = ARGPARSE.replace('    sub.add_argument("--kind", choices=("a", "b"))\n', "")
    head = {"app/cli.py": text.replace("common(sub)", 'common(sub); sub.add_argument("--kind")')}

    assert list(search(repo, FILES, head)) == ["bench --kind"]


def test_only_files_for_users_count(repo):
    quiet = ["tests/run.py", "examples/a/run.py", "benchmarks/run.py", "docs/conf.py", "scripts/run.py", "setup.py"]
    base = dict.fromkeys(quiet, ARGPARSE + ENVS) | {"app/__init__.py": "", "app/benchmarks/run.py": "os.getenv('N')"}

    assert list(search(repo, base, dict.fromkeys(base, ""))) == ["$N"]


def test_a_file_that_only_head_can_parse_is_unchecked(repo):
    found = search(repo, {"cli.py": ARGPARSE + "print 1\n"}, {"cli.py": ARGPARSE})

    assert found["cli.py"].severity is Severity.UNCHECKED
    assert "on base: Missing parentheses" in found["cli.py"].detail


@pytest.mark.parametrize(("compiles", "expected"), [(True, ["cli.py"]), (False, [])])
def test_syntax_that_we_cannot_parse_is_left_to_static_unless_the_project_can(repo, tmp_path, compiles, expected):
    newer_python = tmp_path / "python"
    newer_python.write_text("#!/bin/sh\ncat >/dev/null\n")
    newer_python.chmod(0o755)
    python = newer_python if compiles else sys.executable

    assert list(search(repo, {"cli.py": ARGPARSE}, {"cli.py": ARGPARSE + "x = ?\n"}, python=python)) == expected


def test_validate_warns_and_names_the_pull_request(repo):
    repo.commit("Base", {"cli.py": ARGPARSE.replace("from app", "PORT = Mode = 1  #")})
    repo.git("branch", "old")
    repo.commit("Rename (#1)", {"cli.py": repo.read("cli.py").replace("--verbose", "--loud")})
    repo.commit("Tidy (#2)", {"cli.py": repo.read("cli.py") + "# The end\n"})
    repo.backport("cherry-pick", 1, 2, "--onto", "old", expect=0)
    repo.write({"backport.toml": NO_COVERAGE})

    finding = repo.validate(expect=0).findings("compatibility")["--verbose"]

    assert finding["warning"]
    assert [cause["pr"] for cause in finding["caused_by"]] == [1]
