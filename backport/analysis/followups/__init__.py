"""Finds later reverts and fixes of a change on the source branch. Start at `search`."""
