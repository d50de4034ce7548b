"""Narrows a selection by what each test file ran at an earlier commit.

It is opt-in and spares only whole files: a trace cannot see all the state that tests share, and those of one file share
the most. pytest-testmon is finer, but must be in the project's environment, and follows only executed code.
"""
