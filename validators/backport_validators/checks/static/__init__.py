"""The `static` kind: finds faults in the changed files without running them."""
