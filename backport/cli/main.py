"""The group of commands with its `--verbose` log, and the one place where errors become messages and exit codes."""

import logging
import os
import sys
from collections.abc import Callable
from importlib import import_module

import click

from backport import __version__
from backport.cli.ui.output import print_error, say
from backport_evidence.errors import BackportError, ExitCode, did_you_mean
from backport_evidence.text import printable

# In the order of the job. A command's module is imported only when it is used, so that a pick starts fast.
_COMMANDS = (
    *("plan", "cherry-pick", "refresh", "status", "validate", "merge", "report", "note", "waive", "attach"),
    *("publish", "comment", "checkout", "audit", "release", "clean", "init", "demo"),
)
_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
# Libraries are left out, because PyGithub logs whole requests.
_LOGGERS = [logging.getLogger(package) for package in ("backport", "backport_validators", "backport_evidence")]


class _Handler(logging.Handler):
    """Prints each record without secrets, behind the name of the module that wrote it."""

    def __init__(self) -> None:
        from backport_evidence.storage.redaction import Redactor

        super().__init__()
        self._redactor = Redactor(os.environ.items())

    def emit(self, record: logging.LogRecord) -> None:
        line = f"[{record.name.partition('.')[2]}] {record.getMessage()}"
        say(printable(self._redactor.text(line)), err=True)


def _show_log(context: click.Context, _: click.Parameter, verbose: bool) -> None:
    if verbose and not context.resilient_parsing:
        _set_handlers([_Handler()], logging.DEBUG)
        context.call_on_close(lambda: _set_handlers([], logging.NOTSET))


def _set_handlers(handlers: list[logging.Handler], level: int) -> None:
    for logger in _LOGGERS:
        logger.handlers = handlers
        logger.setLevel(level)


_VERBOSE_HELP = "Show the git commands, and why each heuristic decided as it did."
_VERBOSE = click.Option(["-v", "--verbose"], is_flag=True, expose_value=False, callback=_show_log, help=_VERBOSE_HELP)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            if ctx.resilient_parsing or cmd_name.startswith("-"):
                return None
            ctx.fail(f"There is no command '{cmd_name}'. {did_you_mean(cmd_name, _COMMANDS)}")
        command: click.Command = import_module(f"backport.cli.commands.{cmd_name.replace('-', '_')}").command
        if _VERBOSE not in command.params:
            command.params.append(_VERBOSE)
        if ctx.resilient_parsing:  # A shell asks for completions.
            import_module("backport.cli.completion").add_completions(command)
        return command


@click.group(cls=_Commands, params=[_VERBOSE], context_settings=_SETTINGS)
@click.version_option(__version__, message="backport %(version)s")
def backport() -> None:
    """Cherry-pick pull requests onto a release branch, validate the result and keep the evidence on the PR.

    \b
      backport cherry-pick 12 15 --onto release/1.0
      backport validate
      backport publish
    """


def run(arguments: list[str] | None = None) -> int:
    return handle_errors(lambda: invoke(arguments), print_error)


def invoke(arguments: list[str] | None) -> int:
    return int(backport.main(arguments, "backport", standalone_mode=False) or ExitCode.OK)


def handle_errors(work: Callable[[], int], print_error: Callable[[str, str], None]) -> int:
    """Runs `work` and returns its exit code. An error is printed with its hint, and gives a code of its own."""
    try:
        return work()
    except click.ClickException as error:
        error.show()
        return ExitCode.REFUSED
    except BackportError as error:
        print_error(str(error), error.hint)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        print_error("Interrupted.", "Run the command again; `cherry-pick` goes on with --continue.")
        return ExitCode.INTERRUPTED
    except OSError as error:
        print_error(str(error), "Check the path, its permissions and the free disk space, then try again.")
        return ExitCode.EXTERNAL
    except MemoryError as error:
        error.__traceback__ = None  # Its frames hold the memory that printing needs.
        print_error(
            "backport ran out of memory.", "Free some, or raise the limit that `ulimit -v` shows. Then try again."
        )
        return ExitCode.EXTERNAL
    except Exception as error:
        print_error(f"This is a bug in backport: {error!r}", f"Please report it, with {_save_traceback()}.")
        return ExitCode.BUG


def _save_traceback() -> str:
    import tempfile
    import traceback

    descriptor, path = tempfile.mkstemp(prefix="backport-bug-", suffix=".log")
    with os.fdopen(descriptor, "w", errors="backslashreplace") as log:
        log.write(f"backport {__version__}, Python {sys.version}\n{traceback.format_exc()}")
    return path
