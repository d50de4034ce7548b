"""The `accuracy` kind: scores the same samples on base and on head."""
