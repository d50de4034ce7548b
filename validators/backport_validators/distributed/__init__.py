"""Spreads a run over several machines: `validate --ray`, and `merge` for bundles."""
