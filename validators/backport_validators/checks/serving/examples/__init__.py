"""Reads the project's own `curl` examples as requests, and never runs them. Start at `finder`."""
