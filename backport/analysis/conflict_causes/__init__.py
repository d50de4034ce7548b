"""Finds the commits that make a pick conflict. Start at `finder`."""
