"""Renders evidence as Markdown, HTML, JSON and JUnit XML, in pure functions.

To add a section to the report, write its sentences in `summary` if formats share them, and then list it in:

1. `markdown/report.py`, for the PR comment and `backport report`;
2. `html/page.py`, for the HTML page;
3. `json.py`, if scripts need its data.
"""
