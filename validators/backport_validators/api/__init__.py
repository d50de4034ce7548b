"""What a kind of check is written against: the `Check` classes and their `CheckContext`. Start at `check`."""
