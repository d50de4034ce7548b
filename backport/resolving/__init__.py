"""Suggests resolutions for conflicts. Start at `suggestion.suggest`."""
