"""Renders results and progress for the terminal."""
