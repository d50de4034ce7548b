"""Finds the environment variables that a module reads."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from backport_validators.checks.compatibility.interface.declarations import Declaration, Pair
from backport_validators.checks.compatibility.interface.modules import Module, argument, called, last_name
from backport_validators.checks.compatibility.interface.values import choices_of, constant, texts, value_of

# The variables of the system, of CI services and of the libraries that a project builds on.
_FOREIGN = re.compile(
    r"_.*|CI|HOME|PATH|PWD|USER|USERNAME|USERPROFILE|LOGNAME|HOSTNAME|SHELL|COMSPEC|TERM|COLORTERM|COLUMNS|LINES|LANG"
    r"|LANGUAGE|TZ|TMP|TEMP|TMPDIR|EDITOR|VISUAL|PAGER|LESS|DISPLAY|(?:LOCAL)?APPDATA|SYSTEMROOT|CC|CXX|\w*FLAGS"
    r"|(?:NO|FORCE)_COLOR|(?:HTTPS?|ALL|NO)_PROXY|VIRTUAL_ENV|(?:LOCAL_)?(?:RANK|WORLD_SIZE)|MASTER_(?:ADDR|PORT)"
    r"|BUILD_NUMBER|READTHEDOCS|PYTHON\w*|(?:AWS|BUILDKITE|CONDA|CUBLAS|CUDA|DYLD|GIT|GITHUB|GITLAB|GLOO|HF|HIP"
    r"|HUGGINGFACE|JENKINS|KUBERNETES|LC|LD|MKL|NCCL|NVIDIA|OMP|OTEL|PIP|PYTEST|PYTORCH|RAY|ROCM|ROCR|SLURM|SSH|SSL"
    r"|TOKENIZERS|TORCH|TORCHINDUCTOR|TOX|TRANSFORMERS|TRAVIS|TRITON|XDG)(?:_\w+)?",
    re.IGNORECASE,
)
_READER = re.compile(r"(?:^|_|get)env(?:var|iron)?(?:_|$)")  # a helper such as `env_with_choices` or `_get_bool_env`
_WRITER = re.compile(r"(?:^|_)(?:set|unset|put|del|patch|update)")
_NAME = re.compile(r"[A-Z][A-Z\d_]+")
_UNSET = constant(None)


def is_own(name: str, packages: Collection[str]) -> bool:
    name = name.removeprefix("$")
    return name.lower().partition("_")[0] in packages or not _FOREIGN.fullmatch(name)


def variables(module: Module) -> Iterator[Declaration]:
    for node in module.parents:
        match node:
            case ast.Call():
                yield from _read_by_call(module, node)
            case ast.Subscript(value=holder, slice=name, ctx=ast.Load()) if _is_environ(module, holder):
                guarded = any(isinstance(outer, ast.Try | ast.If | ast.IfExp) for outer in module.around(node))
                yield Declaration(_names(module, name), module.path, required=not guarded)
            case ast.Compare(name, [ast.In() | ast.NotIn()], [holder]) if _is_environ(module, holder):
                yield Declaration(_names(module, name), module.path)
            case ast.Dict(keys, readers) if "env" in module.place(node).lower():
                # In a table such as vLLM's, the key is the variable's name, unless its function names another.
                for key, reader in zip(keys, readers, strict=True):
                    if isinstance(reader, ast.Lambda) and not re.search("environ|getenv", ast.unparse(reader)):
                        yield Declaration(_names(module, key), module.path)


def variable_pairs(base: Sequence[Declaration], head: Sequence[Declaration]) -> Iterator[Pair]:
    """Pairs each variable's reads. Of several, it takes those that only one side has, where both sides have such."""
    for name in sorted({name for read in (*base, *head) for name in read.names}):
        before, after = ([read for read in side if name in read.names] for side in (base, head))
        yield name, _summary(before, after), _summary(after, before)


def _summary(reads: list[Declaration], others: list[Declaration]) -> Declaration | None:
    if not reads:
        return None

    def facts(read: Declaration) -> object:
        return read.default and read.default.meaning, read.choices

    distinct = [read for read in reads if facts(read) not in map(facts, others)]
    if not distinct:  # The other side may have added a read with another default, or have changed one of two.
        edited = {other.path for other in others if facts(other) not in map(facts, reads)}
        is_edit = len(reads) == len(others) and edited
        distinct = [read for read in reads if read.path in edited] if is_edit else []
    telling = max(distinct or reads, key=lambda read: (read.default is not None, read.default != _UNSET))
    telling = telling._replace(required=all(read.required for read in reads))
    return telling if distinct else telling._replace(default=None, choices=None)


def _read_by_call(module: Module, call: ast.Call) -> Iterator[Declaration]:
    if names := argument(call, "envvar"):
        yield Declaration(_names(module, names), module.path)
    function, name = called(call), argument(call, "key", 0)
    is_method = function in ("get", "setdefault", "pop") and _is_environ(module, getattr(call.func, "value", call))
    is_direct = is_method or function == "getenv"
    is_helper = _READER.search(function) and not _WRITER.search(function)
    if not is_direct and not (is_helper and any(map(_NAME.fullmatch, texts(module, name)))):
        return
    default = argument(call, "default", 1)
    match module.parents[call]:
        case ast.BoolOp(ast.Or(), [first, *_, last]) if first is call and not isinstance(last, ast.Call | ast.Compare):
            default = last
    value = value_of(module, default) if default else _UNSET if is_direct else None
    choices = argument(call, "choices", 2 if "choices" in function else None)
    if value and value.meaning == constant("").meaning:
        value = _UNSET
    yield Declaration(_names(module, name), module.path, None, value, choices_of(module, choices) if choices else None)


def _is_environ(module: Module, node: ast.AST) -> bool:
    name = last_name(node)
    return name == "environ" or (name == "env" and last_name(module.follow(node).node) == "environ")


def _names(module: Module, node: ast.AST | None) -> tuple[str, ...]:
    return tuple(f"${name}" for name in texts(module, node))
