"""Pushes a backport, and keeps its PR, evidence comment and status up to date. Start at `posting`."""
