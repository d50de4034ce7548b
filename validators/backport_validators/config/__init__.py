"""Finds and parses `backport.toml`. Start at `loader`."""
