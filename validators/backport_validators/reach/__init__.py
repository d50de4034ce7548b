"""Follows a change through the names that use it, for `selection`."""
