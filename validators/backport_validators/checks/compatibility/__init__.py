"""The `compatibility` kind: what a series changes for those who install the release. Start at `check`."""
