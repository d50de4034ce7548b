"""The data model of a backport and its runs, with the verdicts, storage and reports. It runs no process."""
