"""Lets one command run the project's code while it picks.

Only the command line grants this. So `plan`, and the Action's job that holds a write token, cannot be made to run
tests or an agent, whatever their options or a stored batch say.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from backport.git.repository import Repository

if TYPE_CHECKING:
    from backport_validators.workspace.executor import Progress


class Permission(NamedTuple):
    checkout: Repository  # where the command was typed. A new worktree lacks its environment and built files.
    show_progress: Callable[[], AbstractContextManager["Progress"]]


granted: ContextVar[Permission | None] = ContextVar("granted", default=None)


@contextmanager
def allow_project_code(permission: Permission) -> Iterator[None]:
    token = granted.set(permission)
    try:
        yield
    finally:
        granted.reset(token)
