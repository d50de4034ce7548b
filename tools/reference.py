"""Writes docs/reference/commands.md and configuration.md from the code. A test fails while they are out of date.

The commands' text is their `--help`. A configuration key's text is the `#:` comment above or beside its field.

usage: python3 tools/dev.py docs
"""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import entry_points
from pathlib import Path

import click
import msgspec
from msgspec import Struct
from msgspec import inspect as types

from backport.cli.main import backport
from backport.forge.settings import GitHubSettings
from backport_validators.api.check import Check
from backport_validators.checks.perf.metric_parsing import Metric
from backport_validators.checks.serving.base import ServiceCheck
from backport_validators.checks.serving.expectations import Expect
from backport_validators.config.parser import EvidenceSettings
from backport_validators.services.huggingface import Model
from backport_validators.services.messages import JobPolling, Request
from backport_validators.services.specs import PipelineSpec, ServerSpec
from backport_validators.workspace.settings import Settings

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
_NOTICE = "<!-- Written from the code by `python3 tools/dev.py docs`. Change the code, not this page. -->"
_TYPE_NAMES = {types.StrType: "string", types.IntType: "integer", types.FloatType: "number", types.BoolType: "boolean"}
_OTHER_TABLES: dict[str, type[Struct]] = {
    "### The `request` table": Request,
    "### The `job` table": JobPolling,
    "### The `expect` table": Expect,
    "### The `metric` table": Metric,
    "## `[server.NAME]`": ServerSpec,
    "## `[pipeline.NAME]`": PipelineSpec,
    "## `[model.NAME]`": Model,
}
_CONFIGURATION_INTRODUCTION = """\
```toml
python = ".venv/bin/python"

[check.unit]
kind = "pytest"
args = ["-m", "cpu"]

[check.lint]
kind = "command"
run = "pre-commit run --all-files"
```

The configuration is `backport.toml`, or `[tool.backport]` in `pyproject.toml`. It is optional, and `backport init`
writes one to start from. This page lists every key."""


def pages() -> dict[Path, str]:
    blocks = {"commands.md": _commands_page(), "configuration.md": _configuration_page()}
    return {FOLDER / name: "\n\n".join(filter(None, page)) + "\n" for name, page in blocks.items()}


def _commands_page() -> Iterator[str]:
    root = click.Context(backport, info_name="backport")
    commands = {name: command for name in backport.list_commands(root) if (command := backport.get_command(root, name))}
    yield from ("# Commands", _NOTICE, *_help_paragraphs(backport))
    rows = ([f"[`{name}`](#{name})", command.get_short_help_str(200)] for name, command in commands.items())
    yield _table(["Command", "What it does"], rows)
    yield "Every command takes `--help` and `--verbose`."
    yield _options_table(backport.params, root)
    for name, command in commands.items():
        context = click.Context(command, root, name)
        yield f"## {name}"
        yield f"```text\nbackport {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        yield from _help_paragraphs(command)
        yield _options_table([option for option in command.params if option not in backport.params], context)


def _help_paragraphs(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b"):  # click's mark for a block that keeps its lines
            yield f"```text\n{inspect.cleandoc(paragraph.removeprefix(chr(8)))}\n```"
        else:
            yield paragraph


def _options_table(parameters: Iterable[click.Parameter], context: click.Context) -> str:
    records = (option.get_help_record(context) for option in parameters if isinstance(option, click.Option))
    return _table(["Option", "Meaning"], ([f"`{flags}`", text] for flags, text in filter(None, records)))


def _configuration_page() -> Iterator[str]:
    yield from ("# Configuration", _NOTICE, _CONFIGURATION_INTRODUCTION)
    yield from _section("## Top level", Settings)
    yield from _section("### Evidence", EvidenceSettings)
    yield from _section("## `[github]`", GitHubSettings)
    yield from _section("## `[check.NAME]`", Check)
    kinds = {point.name: point.load() for point in sorted(entry_points(group="backport.kinds"))}
    for name, kind in kinds.items():
        if not issubclass(kind, ServiceCheck):
            yield from _section(f"### `{name}`", kind, Check)
    yield from _section("## Checks of a server or a pipeline", ServiceCheck, Check)
    for name, kind in kinds.items():
        if issubclass(kind, ServiceCheck):
            yield from _section(f"### `{name}`", kind, ServiceCheck)
    for heading, struct in _OTHER_TABLES.items():
        yield from _section(heading, struct)


def _section(heading: str, struct: type[Struct], listed: type[Struct] = Struct) -> Iterator[str]:
    """Describes the keys of `struct`, apart from those that it inherits from `listed`."""
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    comments = {name: text for base in reversed(struct.__mro__) for name, text in _field_comments(base)}
    rows = []
    for field in info.fields:
        if field.name not in listed.__struct_fields__:
            if not comments.get(field.name):
                raise SystemExit(f"{struct.__name__}.{field.name} needs a `#:` comment that tells users what it is.")
            rows.append([f"`{field.encode_name}`", _type_name(field.type), _default(field), comments[field.name]])
    yield heading
    yield inspect.cleandoc(struct.__doc__ or "").partition("\n\n")[0]
    yield _table(["Key", "Type", "Default", "Meaning"], rows)


def _field_comments(class_: type) -> Iterator[tuple[str, str]]:
    if not class_.__module__.startswith("backport"):
        return
    lines = inspect.getsourcelines(class_)[0]
    for node in ast.iter_child_nodes(ast.parse("".join(lines)).body[0]):
        if isinstance(node, ast.AnnAssign):
            first = node.lineno - 1
            while lines[first - 1].lstrip().startswith("#:"):
                first -= 1
            yield ast.unparse(node.target), " ".join(re.findall(r"#: (.*)", "".join(lines[first : node.end_lineno])))


def _type_name(type_: types.Type) -> str:
    match type_:
        case types.UnionType():
            members = [member for member in type_.types if not isinstance(member, types.NoneType)]
            return " or ".join(dict.fromkeys(map(_type_name, members)))
        case types.LiteralType():
            return ", ".join(f"`{value}`" for value in type_.values)
        case types.CollectionType():
            return "list"
        case types.DictType() | types.StructType():
            return "table"
        case _:
            return _TYPE_NAMES.get(type(type_), "any")


def _default(field: types.Field) -> str:
    if field.required:
        return "required"
    if field.default is msgspec.NODEFAULT or field.default in (None, "", ()) or isinstance(field.default, Struct):
        return ""
    return f"`{json.dumps(field.default)}`"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    lines = [headings, ["---"] * len(headings), *body] if body else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
