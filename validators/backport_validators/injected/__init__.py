"""Holds the files that run in the project's interpreter, from Python 3.9 on. They import nothing of ours."""
