"""The `pytest` kind: runs the project's tests, with a result for each."""
