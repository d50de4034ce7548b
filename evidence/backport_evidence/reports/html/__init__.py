"""Renders the report as one HTML file. Start at `page`."""
