"""Turns a backport into a request for the validators, and their results into evidence."""
