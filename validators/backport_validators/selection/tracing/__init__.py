"""Narrows a selection by the functions that each test ran at an earlier commit. Start at `narrowing`.

It is opt-in, since a trace cannot see all the state that tests share. The line recorder makes the traces.
"""
