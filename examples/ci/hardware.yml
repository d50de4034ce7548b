# For .github/workflows/ on each release branch. It validates a backport's PR on every push, in shards and on a GPU.
# Put `platforms = ["cpu", "cuda"]` into backport.toml, or a platform whose job never started will not be missed.
# Replace YOUR-ORG/backport@COMMIT with the repository and the commit that you take the Action from.
name: Validate the backport

on:
  pull_request:
    branches: ["release/**"]

permissions: {}

concurrency:
  group: validate-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  validate: # The only job that runs the project's code. Give it no write permission, secret or cache.
    # A fork's PR gets no write token to post with.
    if: github.event.pull_request.head.repo.full_name == github.repository && startsWith(github.head_ref, 'backport/')
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-latest, shard: 1/3 }
          - { runner: ubuntu-latest, shard: 2/3 }
          - { runner: ubuntu-latest, shard: 3/3 }
          - { runner: [self-hosted, linux, gpu], shard: 1/1 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Install the project
        run: python3 -m venv .venv && .venv/bin/pip install -e . pytest
      - uses: YOUR-ORG/backport@COMMIT
        with:
          step: validate
          shard: ${{ matrix.shard }}

  post:
    needs: validate
    if: ${{ !cancelled() && needs.validate.result != 'skipped' }}
    runs-on: ubuntu-latest # never a machine on which validate runs
    permissions:
      contents: write # only for `draft` and `auto-merge`; else read
      pull-requests: write
      statuses: write
      checks: read
    steps:
      - uses: YOUR-ORG/backport@COMMIT
        with:
          step: post
