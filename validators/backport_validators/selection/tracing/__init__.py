"""Narrows a selection by what each test file ran at an earlier commit."""
