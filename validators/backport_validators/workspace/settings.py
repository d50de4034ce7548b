"""The top-level keys of the configuration."""

from msgspec import Struct


class Settings(Struct, frozen=True, rename="kebab"):
    """The top-level keys say how to run the project, and hold for every check."""

    #: The project's interpreter, 3.9 or later, relative to the checkout. Its folder leads `PATH`. The default
    #: is the first of the active virtual environment, `.venv`, the active conda environment, `python3` if it has
    #: pytest, and backport's own.
    python: str | None = None
    env: dict[str, str] = {}  #: These environment variables are set for every check.
    #: These files and folders are laid over both sides, such as scripts that an old release lacks. They come from the
    #: same place as the configuration.
    files: tuple[str, ...] = ()
    source: tuple[str, ...] = ()  #: These folders hold more of the project's packages, such as `["libs/core"]`.
    #: This shell command builds a side in place, once. With it, no built file is copied from the checkout.
    build: str | None = None
    #: Both sides get these paths from your checkout, such as `["data/", "node_modules/"]`: what git ignores there, and
    #: the content behind LFS pointers.
    share: tuple[str, ...] = ()
