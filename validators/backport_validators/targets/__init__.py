"""Servers and pipelines: what the end-to-end and model checks talk to."""
