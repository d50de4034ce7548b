"""The built-in kinds of check. Each is registered in the entry-point group `backport.kinds`."""
