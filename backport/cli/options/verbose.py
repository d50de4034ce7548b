"""The `--verbose` option, which shows our debug log on standard error."""

import logging
import os

import click

from backport.cli.ui.output import say
from backport_evidence.storage.redaction import Redactor
from backport_evidence.text import printable

# Libraries are left out, because PyGithub logs whole requests.
_LOGGERS = [logging.getLogger(package) for package in ("backport", "backport_validators", "backport_evidence")]


class _Handler(logging.Handler):
    """Prints each record without secrets, behind the name of the module that wrote it."""

    def __init__(self) -> None:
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


_HELP = "Show the git commands, and why each heuristic decided as it did."
VERBOSE = click.Option(["-v", "--verbose"], is_flag=True, expose_value=False, callback=_show_log, help=_HELP)
