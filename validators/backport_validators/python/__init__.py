"""Reads the layout, syntax and imports of a Python project's source."""
