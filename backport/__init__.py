"""Moves merged pull requests onto a release branch, and proves that the result is sound."""

__version__ = "0.1.0"
