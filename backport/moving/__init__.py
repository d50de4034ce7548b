"""Reads the settings of other backport tools, for `backport init`."""
