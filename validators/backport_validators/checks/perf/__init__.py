"""The `perf` kind: times base and head in pairs."""
