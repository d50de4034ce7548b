"""The state of a whole release, its tracking issue and its notes. Start at `survey`."""
