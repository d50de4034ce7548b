"""Works through a queue of commits, for real or as a dry run. Start at `sequencer`."""
