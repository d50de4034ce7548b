"""Renders evidence as Markdown, HTML, JSON and JUnit XML, in pure functions."""
