"""The `serving` kind, which finds what a server offers and runs the other kinds on it. Start at `check`."""
