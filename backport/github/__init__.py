"""Pull requests and the evidence comment."""
