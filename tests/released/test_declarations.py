"""The released commands, flags, exit codes, configuration keys, Action inputs and stored fields."""

from enum import Enum
from importlib.metadata import entry_points
from pathlib import Path

import click
import msgspec
import yaml
from msgspec import inspect

from backport.cli.main import backport
from backport.forge.settings import GitHubSettings
from backport.publishing.evidence_comment import PostedNotes, Validated
from backport.publishing.pr_body import Handled, PullRecord
from backport.record.state import SeriesState
from backport_evidence.errors import ExitCode
from backport_evidence.model.evidence import Note
from backport_evidence.model.external_results import ExternalResults
from backport_evidence.storage.bundle import BundleManifest
from backport_validators.services.huggingface import Model
from backport_validators.services.specs import PipelineSpec, ServerSpec
from backport_validators.workspace.settings import Settings

ROOT = Path(__file__).parents[2]


def parameter_facts(command_name, command):
    yield command_name
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    for parameter in command.params:
        info = parameter.to_info_dict()
        is_argument = parameter in arguments
        names = [f"argument {arguments.index(parameter) + 1}"] if is_argument else info["opts"] + info["secondary_opts"]
        traits = ["flag" if info.get("is_flag") else info["type"]["name"]]
        traits += [f"accepts {choice}" for choice in info["type"].get("choices", ())]
        if not parameter.required:
            traits.append("optional")
        if parameter.multiple or parameter.nargs == -1:
            traits.append("repeats")
        if isinstance(info["default"], str | int) and info["default"]:
            traits.append(f"default {info['default']}")
        yield from (f"{command_name} {name}: {trait}" for name in names for trait in traits)


def type_facts(path, type_):
    """Names the keys below `path`, with the values that each accepts and its default."""
    match type_:
        case inspect.UnionType():
            for member in type_.types:
                yield from type_facts(path, member)
        case inspect.StructType():
            for field in type_.fields:
                yield from field_facts(f"{path}.{field.encode_name}", field)
        case inspect.CollectionType():
            yield from type_facts(f"{path}[]", type_.item_type)
        case inspect.TupleType():
            for position, item in enumerate(type_.item_types):
                yield from type_facts(f"{path}[{position}]", item)
        case inspect.DictType():
            yield from type_facts(f"{path}.*", type_.value_type)
        case inspect.LiteralType():
            yield from (f"{path}: accepts {value}" for value in type_.values)
        case inspect.EnumType():
            yield from (f"{path}: accepts {member.value}" for member in type_.cls)
            if type_.cls._missing_.__func__ is not Enum._missing_.__func__:
                yield f"{path}: str"
        case _:
            yield f"{path}: {type(type_).__name__.removesuffix('Type').lower()}"


def field_facts(path, field):
    yield from type_facts(path, field.type)
    if not field.required:
        yield f"{path}: optional"
    if isinstance(field.default, str | int | float):
        yield f"{path}: default {msgspec.json.encode(field.default).decode()}"


def facts_of(structs):
    return [fact for name, struct in structs.items() for fact in type_facts(name, inspect.type_info(struct))]


def test_commands_and_flags(assert_kept):
    context = click.Context(backport)
    commands = {name: backport.get_command(context, name) for name in backport.list_commands(context)}
    commands["backport"] = backport

    assert_kept("commands", (fact for name, command in commands.items() for fact in parameter_facts(name, command)))


def test_exit_codes(assert_kept):
    assert_kept("exit-codes", (f"{code.value}: {code.name.lower()}" for code in ExitCode))


def test_configuration_keys(assert_kept):
    tables = {"top": Settings, "github": GitHubSettings, "model": Model, "server": ServerSpec, "pipeline": PipelineSpec}
    tables |= {f"check({kind.name})": kind.load() for kind in entry_points(group="backport.kinds")}

    assert_kept("configuration", facts_of(tables))


def test_the_actions_inputs_and_outputs(assert_kept):
    action = yaml.safe_load((ROOT / "action.yml").read_text())

    inputs = [f"input {name}: default {spec.get('default')!r}" for name, spec in action["inputs"].items()]
    required = [name for name, spec in action["inputs"].items() if spec.get("required")]
    assert_kept("action", [*inputs, f"required: {required}", *(f"output {name}" for name in action["outputs"])])


def test_stored_fields(assert_kept):
    """`test_stored_formats.py` opens real files. This covers the fields that those samples happen to lack."""
    stored = {
        "state": SeriesState,
        "bundle": BundleManifest,
        "note": Note,
        "imported": ExternalResults,
        "pr-record": PullRecord,
    }
    stored |= {"pr-handled": Handled, "comment-notes": PostedNotes, "comment-validated": Validated}

    assert_kept("stored-fields", facts_of(stored))
