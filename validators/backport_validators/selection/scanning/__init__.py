"""Reads one file into `units`: what each statement defines and uses. Start at `outline`."""
