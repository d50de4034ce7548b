"""Wraps git, processes, hardware and the disk. It knows nothing of checks."""
