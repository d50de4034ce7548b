# Validates a backport's PR in shards and on a GPU. Every agent has backport installed, outside the checkout.
#
# Paste this into the pipeline's settings. If it were uploaded from the checkout, a PR could rewrite the step that posts.
# The agents of the queue `post` alone hold GITHUB_TOKEN, and run with --no-local-hooks. The others can only read.
#
# `$$` leaves a variable for the shell to expand, so a branch's name is never a part of the script.
# backport.toml is taken from main, not from the PR. `platforms = ["cpu", "cuda"]` in it makes a missing job count.
steps:
  - label: Validate on CPUs
    key: cpu
    if: build.pull_request.base_branch =~ /^release\//
    agents: { queue: cpu }
    parallelism: 3
    command: |
      git fetch --quiet origin
      config=$$(mktemp -d) && git archive origin/main | tar -x -C "$$config"
      python3 -m venv .venv && .venv/bin/pip install -e . pytest
      backport validate --fresh --config "$$config/backport.toml" --export "bundle-cpu-$$BUILDKITE_PARALLEL_JOB.zip" \
        --shard "$$((BUILDKITE_PARALLEL_JOB + 1))/$$BUILDKITE_PARALLEL_JOB_COUNT"
    artifact_paths: bundle-*.zip
    soft_fail: [{ exit_status: 4 }] # A check may wait for the other hardware. The last step decides.

  - label: Validate on a GPU
    key: gpu
    if: build.pull_request.base_branch =~ /^release\//
    agents: { queue: gpu }
    command: |
      git fetch --quiet origin
      config=$$(mktemp -d) && git archive origin/main | tar -x -C "$$config"
      python3 -m venv .venv && .venv/bin/pip install -e . pytest
      backport validate --fresh --config "$$config/backport.toml" --export bundle-gpu.zip
    artifact_paths: bundle-*.zip
    soft_fail: [{ exit_status: 4 }]

  - label: Post the evidence
    if: build.pull_request.base_branch =~ /^release\//
    depends_on: [cpu, gpu]
    allow_dependency_failure: true
    agents: { queue: post }
    command: |
      git fetch --quiet origin
      config=$$(mktemp -d) && git archive origin/main | tar -x -C "$$config"
      files=$$(mktemp -d) && buildkite-agent artifact download "bundle-*.zip" "$$files"
      verdict=0 && backport merge --config "$$config/backport.toml" "$$files"/bundle-*.zip || verdict=$$?
      case $$verdict in 0 | 1 | 4) ;; *) exit $$verdict ;; esac
      backport comment --config "$$config/backport.toml" --pr "$$BUILDKITE_PULL_REQUEST"
      backport comment --config "$$config/backport.toml" --dry-run | buildkite-agent annotate --context backport
      exit $$verdict
