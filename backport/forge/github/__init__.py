"""The only code that knows GitHub's REST and GraphQL APIs. Start at `client`."""
