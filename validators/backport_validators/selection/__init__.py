"""Finds the test files that a change can affect. Start at `selector`.

`changes` finds the statements that differ, `propagation` follows their uses to the tests, and `explain` says how.
`word_index` tells which files are worth parsing. `reverse_index`, `methods`, `import_side_effects`,
`pytest_links` and `data_file_readers` each know one kind of use.
"""
