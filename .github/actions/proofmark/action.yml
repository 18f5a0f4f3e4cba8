name: Proofmark
description: Run a suite or the probes on agent runtimes, and keep the evidence.

inputs:
  command:
    description: "`run`, `probe`, `merge`, or `install` to install and do no more."
    default: run
  paths:
    description: Suites, or the runs to merge; one path or glob a line. By default, proofmark.yaml.
    default: ""
  runtimes:
    description: The runtimes to run, as NAME or NAME@VERSION with commas. By default, the suite's.
    default: ""
  install:
    description: The runtimes to install, or `suite` for all that the suites use. By default, those of `runtimes`.
    default: ""
  model:
    description: "`scripted` or `provider/name`. Give the provider's key in the step's `env`."
    default: ""
  sandbox:
    description: "`auto` (the default), `bubblewrap`, `landlock` or `none`."
    default: ""
  bubblewrap:
    description: Prepare bubblewrap though `sandbox` does not name it, for a suite or runtime that uses it.
    default: "false"
  shard:
    description: This job's share of the trials, as I/N.
    default: ""
  baseline:
    description: A run's directory, a summary.json, a probes.json or an s3:// address to gate against, or `none`.
    default: ""
  history:
    description: Keep the default branch's last 30 runs in the Actions cache. `baseline` is then the last ten.
    default: "false"
  comment:
    description: Keep one comment on a pull request up to date. The job needs the permission to write to those.
    default: "false"
  token:
    description: For that comment. No other step is given it.
    default: ${{ github.token }}
  args:
    description: Further arguments, one a line, such as `--repeats=3`.
    default: ""
  annotate:
    description: Write the step summary, and annotate the failing cases.
    default: "true"
  artifact:
    description: The artifact that takes the evidence and reports; unique in a workflow run. Empty for none.
    default: proofmark
  working-directory:
    description: Where the command runs.
    default: "."
  binary:
    description: A proofmark binary to use. By default, a release's own is downloaded, and any other revision is built.
    default: ""
  sha256:
    description: The digest that the release's archive must have. By default, the one in the release's SHA256SUMS.
    default: ""

outputs:
  run:
    description: The run's id. Every output is empty if no reports were written.
    value: ${{ steps.results.outputs.run }}
  head:
    description: The SHA-256 of the log's last line.
    value: ${{ steps.results.outputs.head }}
  sealed:
    description: "`false` for a run that did not finish."
    value: ${{ steps.results.outputs.sealed }}
  evidence:
    description: The run's directory.
    value: ${{ steps.results.outputs.evidence }}
  reports:
    description: The directory of report.html, junit.xml and the other reports.
    value: ${{ steps.results.outputs.reports }}
  pass:
    description: How many trials passed.
    value: ${{ steps.results.outputs.pass }}
  fail:
    description: How many trials failed.
    value: ${{ steps.results.outputs.fail }}
  timeout:
    description: How many trials ran out of time or budget.
    value: ${{ steps.results.outputs.timeout }}
  error:
    description: How many trials could not be judged.
    value: ${{ steps.results.outputs.error }}
  unsupported:
    description: How many trials were refused.
    value: ${{ steps.results.outputs.unsupported }}
  cancelled:
    description: How many trials were interrupted or never started.
    value: ${{ steps.results.outputs.cancelled }}

# Inputs reach a shell only through `env`. Programs are cached before any agent runs, so a red job
# still fills the caches and an agent cannot change them.
runs:
  using: composite
  steps:
    - id: prepare
      name: Prepare
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" prepare
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_NAME: ${{ inputs.artifact }} ${{ inputs.paths }} ${{ inputs.runtimes }} ${{ inputs.model }} ${{ inputs.shard }}

    - id: cached-binary
      if: inputs.binary == ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.bin }}
        key: ${{ steps.prepare.outputs.binary-key }}
    - name: Install Proofmark
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" install_binary
      env:
        BIN: ${{ steps.prepare.outputs.bin }}
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        SOURCE: ${{ github.action_repository }}
        SOURCE_REF: ${{ github.action_ref }}
    - if: inputs.binary == '' && steps.cached-binary.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.bin }}
        key: ${{ steps.prepare.outputs.binary-key }}

    - id: runtimes
      name: Choose runtimes
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec "$GITHUB_ACTION_PATH/steps.sh" choose_runtimes
      env:
        BINARY_KEY: ${{ steps.prepare.outputs.binary-key }}
        INPUT_INSTALL: ${{ inputs.install || inputs.runtimes }}
        INPUT_PATHS: ${{ inputs.paths }}
    - id: cached-runtimes
      if: steps.runtimes.outputs.key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.home }}
        key: ${{ steps.runtimes.outputs.key }}
    - name: Install runtimes
      if: steps.runtimes.outputs.key != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" install_runtimes
      env:
        RUNTIMES: ${{ steps.runtimes.outputs.names }}
    - if: steps.runtimes.outputs.key != '' && steps.cached-runtimes.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.home }}
        key: ${{ steps.runtimes.outputs.key }}

    - name: Prepare bubblewrap
      if: inputs.sandbox == 'bubblewrap' || inputs.bubblewrap == 'true'
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" prepare_bubblewrap

    - if: steps.prepare.outputs.history-key != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.prepare.outputs.store }}/runs
        key: ${{ steps.prepare.outputs.history-key }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.history-key }}

    # On cancellation GitHub signals only the step's first process, so each shell gives way with `exec`.
    - name: Run Proofmark
      if: inputs.command != 'install'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec "$GITHUB_ACTION_PATH/steps.sh" run
      env:
        STORE: ${{ steps.prepare.outputs.store }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_RUNTIMES: ${{ inputs.runtimes }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_ANNOTATE: ${{ inputs.annotate }}

    - id: results
      name: Read the totals
      if: always() && steps.prepare.outputs.store != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" results
      env:
        STORE: ${{ steps.prepare.outputs.store }}
    - id: history
      name: Report the history
      if: always() && steps.prepare.outputs.history-key != '' && steps.results.outputs.sealed == 'true'
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" report_history
      env:
        INPUT_BASELINE: ${{ inputs.baseline }}
        STORE: ${{ steps.prepare.outputs.store }}
    # A pull request's own failures must never become its baseline.
    - if: >-
        always() && steps.history.outputs.keep == 'true'
        && github.event_name != 'pull_request' && github.event_name != 'pull_request_target'
        && github.ref_name == github.event.repository.default_branch
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.prepare.outputs.store }}/runs
        key: ${{ steps.prepare.outputs.history-key }}${{ github.run_id }}-${{ github.run_attempt }}
    - name: Leave earlier runs out of the artifact
      if: always() && steps.prepare.outputs.history-key != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/steps.sh" drop_history
      env:
        STORE: ${{ steps.prepare.outputs.store }}

    - name: Comment
      if: always() && inputs.comment == 'true' && github.event.pull_request.number && steps.prepare.outputs.store != ''
      shell: bash
      run: exec "$GITHUB_ACTION_PATH/comment.sh"
      env:
        MARKDOWN: ${{ steps.prepare.outputs.store }}/reports/matrix.md
        NAME: ${{ inputs.artifact }}
        NUMBER: ${{ github.event.pull_request.number }}
        TOKEN: ${{ inputs.token }}
    - if: always() && steps.prepare.outputs.store != '' && inputs.artifact != ''
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.prepare.outputs.store }}
        if-no-files-found: ignore
        overwrite: true
