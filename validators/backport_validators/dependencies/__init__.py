"""What a project declares that it depends on, and whether an environment has that. Start at `needs`."""
