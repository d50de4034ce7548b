"""Gitea, and its fork Forgejo, which has the same API. Read `forge` first."""
