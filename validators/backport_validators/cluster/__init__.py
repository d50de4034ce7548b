"""Runs checks on a Ray cluster. Only `validate --ray` imports this."""
