"""Tests resolutions of a conflict, from the rules or from an agent, with the validation engine. Start at `search`."""
