"""Writes and reads runs, notes and bundles, and redacts what may be published."""
