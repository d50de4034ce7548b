"""The `output` kind, which compares what both sides generate. Start at `check`."""
