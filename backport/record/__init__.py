"""Rebuilds a backport from its commits' trailers and the local queue. Start at `reader`."""
