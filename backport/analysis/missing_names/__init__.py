"""Finds names that a pick uses and the release lacks. Start at `finder`."""
