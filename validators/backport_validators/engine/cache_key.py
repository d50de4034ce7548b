"""Describes what a result depends on, apart from its commits and settings.

When in doubt, a thing counts: a result that is wrongly reused is a false pass, and one that is dropped only costs time.
"""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from backport_evidence.storage.redaction import Redactor
from backport_validators.dependencies.declared import Declared
from backport_validators.system.disk_cache import digest
from backport_validators.system.git import Git
from backport_validators.workspace import built_files, shared_paths
from backport_validators.workspace.workspace import Project

# These differ from one terminal or shell to the next. Every other variable counts.
_TERMINAL_VARIABLES = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|GPG_TTY|STY|(?:SSH|TMUX|ITERM|TERM|VSCODE|XDG_SESSION|DBUS|KITTY|WT)(?:_.*)?"
)
_MACHINE_VARIABLES = re.compile(r"(?:PYTHON)?PATH|HOME|USER|HOSTNAME|SHELL|TMPDIR|VIRTUAL_ENV|(?:GITHUB|RUNNER)_.*")
_QUOTED_NAME = ("-e", "[\"'][A-Z][A-Z0-9_]*[\"']")


def describe_conditions(checkout: Git, project: Project, share: Sequence[str]) -> str:
    interpreter = project.interpreter
    variables = sorted(pair for pair in project.variables.items() if not _TERMINAL_VARIABLES.fullmatch(pair[0]))
    ignored = built_files.ignored_paths(checkout)
    built = built_files.built_paths(ignored, project.layouts["head"])
    shared = [*shared_paths.ignored_among(share, ignored, checkout.folder), *shared_paths.lfs_files(checkout, share)]
    return digest(
        [str(interpreter.executable), interpreter.version, interpreter.packages],
        [platform.node(), platform.release(), project.hardware],
        variables,
        [_stamps(checkout.folder / path) for path in (*built, *shared)],
        _stamps(Path(__file__).parents[1]),  # Another release of ours may see or judge otherwise.
    )


def describe_trace_conditions(project: Project, *settings: object) -> dict[str, str]:
    """Returns what decides which code a test runs, in terms that are equal on two machines which are set up alike.

    Fewer things count than for a result: a trace only chooses tests, and is evidence of nothing.
    """
    interpreter, hardware, tree = project.interpreter, project.hardware, project.layouts["head"].tree
    own = Declared(tree).projects  # Their versions may change with every commit.
    quoted = tree.git.run("grep", "-ohIE", "--no-color", *_QUOTED_NAME, tree.commit, "--", ":/*.py", ok=(0, 1)).text
    named, redactor = set(re.findall(r"\w+", quoted)), Redactor(project.variables.items())
    return {
        "configuration": digest(settings),
        "Python": ".".join(map(str, interpreter.version)),
        "system": f"{platform.system()} {platform.machine()}",
        "accelerator": " ".join([hardware.platform, *hardware.names]),
        **{f"version of {name}": version for name, version in interpreter.packages.items() if name not in own},
        **{
            f"value of {name}": digest(redactor.text(value))
            for name, value in sorted(project.variables.items())
            if name in named or name == "PYTEST_ADDOPTS"
            if not (_TERMINAL_VARIABLES.fullmatch(name) or _MACHINE_VARIABLES.fullmatch(name))
        },
    }


def describe_inputs(names: Iterable[str], places: Sequence[Path]) -> dict[str, str]:
    """Returns a digest for each file or folder that a check asked for by name, as the first of `places` has it."""
    described = {}
    for name in sorted(names):
        paths = (place / os.path.expanduser(os.path.expandvars(name)) for place in places)
        found = next(filter(Path.exists, paths), None)
        described[name] = digest(_stamps(found)) if found else ""
    return described


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    stamps = []
    for file in (path, *sorted(path.rglob("*"))):
        with suppress(OSError):
            if file.is_file() and "__pycache__" not in file.parts:
                facts = file.stat()
                stamps.append((str(file), facts.st_size, facts.st_mtime_ns))
    return stamps
