"""Keeps the documented import path of `merge` and `span_of`."""

from backport.git.merge_tree import merge, span_of

__all__ = ["merge", "span_of"]
