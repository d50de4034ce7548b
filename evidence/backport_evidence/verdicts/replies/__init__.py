"""Judges what servers and pipelines answer, and what their torch modules did for a request."""
