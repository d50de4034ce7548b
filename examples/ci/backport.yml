# For .github/workflows/ on the default branch. A merged PR gets a PR to release/1.2 if it has the label
# `backport release/1.2`, or if someone with write access comments `/backport release/1.2` on it.
# Switch on "Allow GitHub Actions to create and approve pull requests" under Settings, Actions, General.
# Replace YOUR-ORG/backport@COMMIT with the repository and the commit that you take the Action from.
name: Backport

on:
  push: # Every merge ends in one, and it has a write token even if the PR came from a fork.
    branches: [main]
  issue_comment:
    types: [created]
  pull_request: # For a label that is added after the merge. On a PR from a fork, comment `/backport` as well.
    types: [labeled]
  workflow_dispatch:
    inputs:
      pr:
        description: The number of a merged PR
        required: true
      onto:
        description: Releases, besides those that its labels name

permissions: {}

concurrency: backport-${{ github.event.comment.id || inputs.pr || github.event.pull_request.number || github.sha }}

jobs:
  pick:
    if: >-
      github.event_name == 'push' || inputs.pr ||
      (github.event.issue.pull_request && startsWith(github.event.comment.body, '/backport')) ||
      (github.event.pull_request.state == 'closed' && github.event.pull_request.head.repo.full_name == github.repository
      && contains(toJSON(github.event.pull_request.labels.*.name), '"backport '))
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
      statuses: write
      checks: read
    outputs:
      backports: ${{ steps.pick.outputs.backports }}
    steps:
      - id: pick
        uses: YOUR-ORG/backport@COMMIT
        with:
          step: pick
          pr: ${{ inputs.pr }}
          onto: ${{ inputs.onto }}
          with-conflict: true

  validate: # The only job that runs the project's code. Give it no write permission, secret or cache.
    needs: pick
    if: ${{ !cancelled() && contains(needs.pick.outputs.backports, 'head') }}
    strategy:
      fail-fast: false
      matrix:
        backport: ${{ fromJSON(needs.pick.outputs.backports) }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          ref: ${{ matrix.backport.head }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install the project
        run: python3 -m venv .venv && .venv/bin/pip install -e . pytest
      - uses: YOUR-ORG/backport@COMMIT
        with:
          step: validate # Model checks also need `extras: ml`.
          pr: ${{ matrix.backport.pr }}

  post:
    needs: [pick, validate]
    if: ${{ !cancelled() && contains(needs.pick.outputs.backports, 'head') }}
    strategy:
      fail-fast: false
      matrix:
        backport: ${{ fromJSON(needs.pick.outputs.backports) }}
    runs-on: ubuntu-latest
    permissions:
      contents: write # only for `draft` and `auto-merge`; else read
      pull-requests: write
      statuses: write
      checks: read
    steps:
      - uses: YOUR-ORG/backport@COMMIT
        with:
          step: post
          pr: ${{ matrix.backport.pr }}
