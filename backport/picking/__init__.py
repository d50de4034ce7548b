"""Turns pull requests into commits on a backport branch. Start at `operations`."""
