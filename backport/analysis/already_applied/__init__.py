"""Decides whether a change is on the release already. Start at `detector`."""
