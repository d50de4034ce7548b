"""Which PRs go to which release, when the command does not say so."""
