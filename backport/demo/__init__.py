"""A sample project, and the script that backports onto it."""
