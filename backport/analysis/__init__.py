"""Answers questions about a pick from git history alone. It never touches the checkout."""
