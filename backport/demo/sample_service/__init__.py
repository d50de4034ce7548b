"""A small image and video service. `backport demo --ml` copies it into a sample repository."""
