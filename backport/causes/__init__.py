"""What the history explains about a series: why it conflicts, and what it uses that the release lacks."""
