"""Makes a worktree for base and one for head, and runs processes in them."""
