"""Recognises a project that serves models, and proposes the command that starts its server."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from backport_evidence.text import printable
from backport_validators.python.project_layout import PROJECT_FILES, Layout

_MODEL = "MODEL"
_ROUTES = ("completions", "embeddings", "images/generations", "images/edits", "audio/speech", "audio/transcriptions")
_ROUTE = re.compile(
    r"(?:@[\w.]+\.(?:post|route|api_route)|\.add_(?:api_route|route|post))"
    rf"\(\s*[\"'][\w/]*/(?:{'|'.join(_ROUTES)})/?[\"']"
)
# By the package that the project ships.
_ENGINES = {
    "vllm_omni": ("vllm-omni", "vllm serve MODEL --omni"),
    "vllm": ("vLLM", "vllm serve MODEL"),
    "sglang": ("SGLang", "python -m sglang.launch_server --model-path MODEL"),
    "transformers": ("`transformers serve`", "transformers serve MODEL"),
}
_ADDRESS = "--host 127.0.0.1 --port {port}"
_MODEL_OPTION = re.compile(r"--(?:model|checkpoint|ckpt)(?:[-_](?:path|name|id|dir|name[-_]or[-_]path))?")
_RUNS_MODULE = re.compile(r"python3? -m (?!uvicorn)([\w.]+)|(?:python3? -m )?uvicorn ([\w.]+):")


class ServerProposal(NamedTuple):
    found: str  # what shows that the project has a server
    run: str

    @property
    def needs_model(self) -> bool:
        return _MODEL in re.split("[ =]", self.run)

    @property
    def comment(self) -> str:
        found = f"# Found {' '.join(printable(self.found).split())}. The check starts it on both sides and compares."
        advice = (
            f"\n# It is off until you choose a model: replace {_MODEL} with a small one, and uncomment both tables."
        )
        return found + advice if self.needs_model else found

    @property
    def tables(self) -> str:
        run = json.dumps(self.run, ensure_ascii=False)
        return f'[server.api]\nrun = {run}\n[check.api]\nkind = "serving"\nserver = "api"'


def find_server(layout: Layout) -> ServerProposal | None:
    """Returns the project's own server. One that is only an example, or that it is a client of, does not count."""
    packaging = "\n".join(_texts(layout, list(PROJECT_FILES)).values())
    sources = _texts(layout, list(filter(layout.is_shipped, layout.tree.grep(_ROUTES, "*.py"))))
    serving = [path for path, text in sources.items() if _ROUTE.search(text)]
    packages = {_module_name(layout, path).partition(".")[0] for path in serving}
    for package, (name, command) in _ENGINES.items():
        if package in packages:
            return ServerProposal(f"the server of {name}", f"{command} {_ADDRESS}")
    if re.search(r"vllm\.(?:general|platform)_plugins", packaging):
        return ServerProposal("a plugin for vLLM's server", f"{_ENGINES['vllm'][1]} {_ADDRESS}")
    return next(_documented(layout, packaging), None) or _fastapi_app(layout) if serving else None


def _documented(layout: Layout, packaging: str) -> Iterator[ServerProposal]:
    """Yields the commands in the docs that start the project's own code on a port, those of the README first."""
    pages = layout.tree.grep(["--port"], "*.md", "*.mdx", "*.rst", "README")
    modules = {name for path in layout.tree.files if path.endswith(".py") for name in layout.module_names(path)}
    for path, text in _texts(layout, sorted(pages, key=lambda path: (path.count("/"), "README" not in path))).items():
        for line in re.sub(r"\\\s*\n", " ", text).splitlines():
            with suppress(ValueError):  # Prose has apostrophes.
                words = shlex.split(line, comments=True) if "--port" in line else []
                command = re.sub(r"^(?:\$ |\w+=\S* |(?:uv|poetry) run )*| &$", "", " ".join(words))
                program, _, rest = command.partition(" ")
                module = _RUNS_MODULE.match(command)
                is_own = (
                    (module and (module[1] or module[2]) in modules)
                    or (program in ("python", "python3") and rest.partition(" ")[0] in layout.tree.files)
                    or (rest.startswith("serve ") and re.search(rf"\b{re.escape(program)}[\"']? *= *\S+:", packaging))
                )
                if is_own and (run := _with_placeholders(words[words.index(program) :])):
                    yield ServerProposal(f"a command in {path} that starts a model server", run)


def _with_placeholders(words: list[str]) -> str | None:
    """Returns the command with our address. The docs' model is replaced too, since it may be huge."""
    result: list[str] = []
    for word in (part for each in words for part in (each.split("=", 1) if each.startswith("--") else [each])):
        before = result[-1] if result else ""
        if word in ("&", "&&", "|", ">", "2>&1"):
            break
        if before in ("--port", "--host"):
            result.append("{port}" if before == "--port" else "127.0.0.1")
        elif _MODEL_OPTION.fullmatch(before) or (before == "serve" and not word.startswith("-")):
            result.append(_MODEL)
        elif word != "--reload":
            result.append(shlex.quote(word))
    return " ".join(result) if "{port}" in result else None


def _fastapi_app(layout: Layout) -> ServerProposal | None:
    sources = _texts(layout, list(filter(layout.is_shipped, layout.tree.grep(["FastAPI"], "*.py"))))
    for path in sorted(sources, key=lambda path: (not _ROUTE.search(sources[path]), len(path))):
        app = re.search(r"(?m)^(\w+)(?: *: *[\w.]+)? *= *(?:fastapi\.)?FastAPI\(", sources[path])
        if app:
            target = shlex.quote(f"{_module_name(layout, path)}:{app[1]}")
            return ServerProposal(
                f"a FastAPI app with OpenAI-style routes in {path}", f"python -m uvicorn {target} {_ADDRESS}"
            )
    return None


def _module_name(layout: Layout, path: str) -> str:
    """Returns the name that imports a file from the top of a side, as a server's command must."""
    root = max((f"{root}/" for root in layout.roots if path.startswith(f"{root}/")), key=len, default="")
    return path.removeprefix(root).removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _texts(layout: Layout, paths: list[str]) -> dict[str, str]:
    return {path: content.decode("utf-8-sig", "replace") for path, content in layout.tree.read(paths).items()}
