"""Builds the wheels of both sides, and compares their files and entry points. Start at `review`."""
