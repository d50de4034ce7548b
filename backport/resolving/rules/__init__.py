"""The built-in rules for resolving a conflicted file. Start at `dispatch`."""
