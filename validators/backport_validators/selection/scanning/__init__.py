"""Reads the statements, imports and strings of one source file, by pattern."""
