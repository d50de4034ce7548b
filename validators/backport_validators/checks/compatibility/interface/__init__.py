"""Compares the flags, environment variables and HTTP routes that two commits declare. Start at `search`."""
