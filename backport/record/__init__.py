"""Stores and reads what is known about a backport: commit trailers, and the local queue."""
