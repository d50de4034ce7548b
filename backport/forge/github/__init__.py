"""The only code that knows GitHub's URLs, its REST and GraphQL APIs and its errors. Start at `forge`."""
