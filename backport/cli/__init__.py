"""The commands. Nothing outside this package prints or uses click."""
