"""Decides every verdict and its reason, in pure functions. Start at `pass_fail`."""
