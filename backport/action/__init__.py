"""The GitHub Action. `pick` and `post` may write to GitHub; only `validate` runs the project's code."""
