"""Finds the test files that a change can affect. Start at `selector`."""
