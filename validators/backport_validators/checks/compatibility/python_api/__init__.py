"""Compares the Python API of two commits with griffe, without importing it. Start at `search`."""
