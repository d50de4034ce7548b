"""Reads commits, branches, diffs and merges from a repository. It holds no picking policy."""
