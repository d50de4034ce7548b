name: backport
description: Backport a merged PR by its labels or comments, validate the result where the hardware is, and post the evidence.
branding:
  icon: git-pull-request
  color: green

inputs:
  step:
    description: pick, validate or post. Each belongs in a job of its own, since only validate runs the project's code.
    required: true
  pr:
    description: For pick, the number of the merged PR; else that of the backport. The default is the event's PR.
    default: ${{ github.event.pull_request.number }}
  token:
    description: For pick and post. It is never given to validate.
    default: ${{ github.token }}
  onto:
    description: For pick, releases to backport to besides those that the labels name, with spaces between them.
    default: ""
  resolve:
    description: For pick, what to do at a conflict. suggest and none stop; auto commits the suggestions as unreviewed.
    default: suggest
  signoff:
    description: For pick, true adds the committer's Signed-off-by to each commit.
    default: "false"
  with-conflict:
    description: For pick, true opens a draft at a conflict, which anyone can take over with `backport checkout`.
    default: "false"
  shard:
    description: For validate, the share of the checks and tests to run, such as 1/4.
    default: 1/1
  install:
    description: For validate, true gives each side the dependencies that the backport changes.
    default: "false"
  serve:
    description: For validate and post alike, commands that each start a server on {port} to check, one on each line.
    default: ""
  extras:
    description: For validate, ml installs what the model checks need beside backport.
    default: ""
  python:
    description: A Python of 3.11 or later, for backport itself. The checks use the project's.
    default: python3

outputs:
  backports:
    description: 'From pick, the PRs that wait for evidence, as JSON for a matrix: [{"pr": 100, "head": "<sha>"}]'
    value: ${{ steps.backport.outputs.backports }}

# No expression stands in a script: every value reaches it as a variable.
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        EXTRAS: ${{ inputs.extras }}
      run: |
        case "$EXTRAS" in
          "" | ml) ;;
          *) echo "::error::The input \`extras\` must be ml, or be left out."; exit 2 ;;
        esac
        home=$(mktemp -d "$RUNNER_TEMP/backport.XXXXXX")
        mkdir "$home/files"
        "$PYTHON" -I -m venv "$home/venv"
        "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-compile \
          "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        echo "home=$home" >> "$GITHUB_OUTPUT"

    - if: inputs.step == 'post'
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: backport-bundle-${{ inputs.pr }}-*
        path: ${{ steps.install.outputs.home }}/files/bundles

    - id: backport
      shell: bash
      env:
        BACKPORT_PYTHON: ${{ steps.install.outputs.home }}/venv/bin/python
        INPUT_FOLDER: ${{ steps.install.outputs.home }}/files
        INPUT_STEP: ${{ inputs.step }}
        INPUT_PR: ${{ inputs.pr }}
        INPUT_ONTO: ${{ inputs.onto }}
        INPUT_RESOLVE: ${{ inputs.resolve }}
        INPUT_SIGNOFF: ${{ inputs.signoff }}
        INPUT_WITH_CONFLICT: ${{ inputs.with-conflict }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_INSTALL: ${{ inputs.install }}
        INPUT_SERVE: ${{ inputs.serve }}
        INPUT_TOKEN: ${{ (inputs.step == 'pick' || inputs.step == 'post') && inputs.token || '' }}
      run: exec "$BACKPORT_PYTHON" -I -m backport.action

    - if: ${{ !cancelled() && inputs.step == 'validate' && steps.install.outcome == 'success' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: backport-bundle-${{ inputs.pr }}-${{ github.job }}-${{ strategy.job-index }}
        path: ${{ steps.install.outputs.home }}/files/bundle.zip
        if-no-files-found: ignore
        overwrite: true

    - if: ${{ !cancelled() && inputs.step == 'post' && steps.install.outcome == 'success' }}
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: backport-report-${{ inputs.pr }}
        path: ${{ steps.install.outputs.home }}/files/report.html
        if-no-files-found: ignore
        overwrite: true
