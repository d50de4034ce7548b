"""Runs checks on two commits and compares the results. It knows nothing of picks or forges."""
