"""Talks to the service that hosts the repository and its pull requests."""
