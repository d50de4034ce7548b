"""Starts the servers and pipelines under test, and sends them requests."""
