"""The command line. Nothing outside this package prints or uses click."""
