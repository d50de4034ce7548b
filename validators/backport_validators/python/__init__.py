"""Facts about a Python project's source: its layout, syntax and imports."""
