"""Cherry-picks pull requests onto a release branch, validates the result and publishes the evidence."""

__version__ = "0.1.0"
