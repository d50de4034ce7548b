"""`publish --split`: divides a backport into one branch and one PR for each source PR."""
