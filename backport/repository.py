"""Keeps the documented import path of `Repository`."""

from backport.git.repository import Repository

__all__ = ["Repository"]
