"""Pure functions from evidence to text."""
