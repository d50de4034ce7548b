"""The top-level keys of the configuration."""

from msgspec import Struct


class Settings(Struct, frozen=True, rename="kebab"):
    python: str | None = None
    env: dict[str, str] = {}
    files: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    build: str | None = None
