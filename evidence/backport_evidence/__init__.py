"""The record of a backport: its model, verdicts, store, redaction and reports."""
