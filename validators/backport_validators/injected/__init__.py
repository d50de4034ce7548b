"""Files that run in the project's interpreter, from Python 3.9 on, and import nothing of ours."""
