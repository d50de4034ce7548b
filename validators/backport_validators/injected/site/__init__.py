"""This folder goes on the PYTHONPATH of every check, so it holds only what must be importable there."""
