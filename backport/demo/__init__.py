"""`backport demo`: builds a sample repository and runs the real commands in it."""
