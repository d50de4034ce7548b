"""Renders the report as Markdown, for the PR comment. Start at `report`."""
