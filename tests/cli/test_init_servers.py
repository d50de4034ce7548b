"""The server that `init` proposes."""

import re
import tomllib

import pytest

ROUTE = '@app.post("/v1/chat/completions")\ndef chat(): ...\n'
APP = f"from fastapi import FastAPI\napp = FastAPI()\n{ROUTE}"
ADDRESS = "--host 127.0.0.1 --port {port}"
SCRIPT = {"pyproject.toml": '[project.scripts]\nacme = "acme.cli:main"\n'}


def package(folder, source=ROUTE):
    return {f"{folder}/__init__.py": "", f"{folder}/api.py": source}


def written(repo, files):
    repo.commit("Base", files)
    repo.backport("init", expect=0)
    return repo.read("backport.toml")


def assert_tables(text, run):
    config = tomllib.loads(text)
    assert config["server"] == {"api": {"run": run}}
    assert config["check"]["api"] == {"kind": "serving", "server": "api"}


@pytest.mark.parametrize(
    ("files", "run"),
    [
        ({"app/vllm/main.py": APP}, f"python -m uvicorn app.vllm.main:app {ADDRESS}"),
        (package("src/acme", APP), f"python -m uvicorn acme.api:app {ADDRESS}"),
        ({"main.py": APP, "README.md": "mkdocs serve --port 80\n"}, f"python -m uvicorn main:app {ADDRESS}"),
        (
            {
                "main.py": APP,
                "README.md": "It's easy, with --port:\r\n$ uvicorn main:app --reload \\\r\n  --port=80 &\r\n",
            },
            "uvicorn main:app --port {port}",
        ),
        (
            package("acme") | SCRIPT | {"docs/use.md": "A=1 acme serve --host 0.0.0.0 --port 80 --name 'a b'  # go\n"},
            f"acme serve {ADDRESS} --name 'a b'",
        ),
        ({"server.py": ROUTE, "README.rst": "  python server.py --port 80\n"}, "python server.py --port {port}"),
    ],
)
def test_a_server_that_needs_no_model_is_switched_on(repo, files, run):
    assert_tables(written(repo, files), run)


@pytest.mark.parametrize(
    ("files", "run"),
    [
        (package("vllm"), f"vllm serve MODEL {ADDRESS}"),
        (package("vllm_omni"), f"vllm serve MODEL --omni {ADDRESS}"),
        (package("python/sglang"), f"python -m sglang.launch_server --model-path MODEL {ADDRESS}"),
        (package("src/transformers"), f"transformers serve MODEL {ADDRESS}"),
        ({"setup.py": 'setup(entry_points={"vllm.platform_plugins": []})\n'}, f"vllm serve MODEL {ADDRESS}"),
        (package("acme") | SCRIPT | {"README.md": "acme serve a/b-70B --port 80\n"}, "acme serve MODEL --port {port}"),
        (
            package("acme") | {"README.md": "python -m acme.api --model=<yours> --port 80\n"},
            "python -m acme.api --model MODEL --port {port}",
        ),
    ],
)
def test_a_server_that_needs_a_model_is_commented_out(repo, files, run):
    text = written(repo, files)

    assert "server" not in tomllib.loads(text)
    assert "until you choose a model" in text
    assert_tables(re.sub(r"(?m)^# (\[server.api\]\n)# (.*\n)# (.*\n)# (.*\n)# ", r"\1\2\3\4", text), run)


@pytest.mark.parametrize(
    "files",
    [
        {"examples/server.py": APP, "tests/fake.py": APP, "README.md": "python examples/server.py --port 80\n"},
        package("acme", 'client.post("/v1/chat/completions")\n') | {"README.md": "vllm serve a/b --port 80\n"},
        package("acme", APP.replace("chat/completions", "users")) | SCRIPT | {"README.md": "acme serve --port 80\n"},
    ],
)
def test_an_example_a_client_or_another_web_app_gets_no_server(repo, files):
    assert '"serving"' not in written(repo, files)
