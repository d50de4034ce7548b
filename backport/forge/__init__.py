"""Talks to the forge: the service that hosts the repository and its pull requests. GitHub is the only one.

A second forge gets a folder beside `github/`, with two things in it:

- A class with the methods of `github.forge.GitHubForge` and its base class, apart from `send`, `query` and `mutate`.
  It takes and returns the values in `model`, and raises the errors there.
- A function like `github.address.api_address`, which recognises its hosts, for `remote_url.find_address` to call.

`connection.Connection.reader` chooses the class, and `publishing` and `action` know it only as `connection.Forge`.
Outside this package, `picking.pr_lookup` and `picking.pr_search` import from `github/` directly, and `pr_lookup` and
`publishing.checkout_pr` fetch `refs/pull/N/head`. These would have to change too.
"""
