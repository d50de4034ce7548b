"""Runs checks on two commits. It knows nothing of picks or GitHub."""
