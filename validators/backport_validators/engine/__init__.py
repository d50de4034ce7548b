"""Runs any kind of check on base and head, reruns failures and bisects them. Start at `runner`."""
