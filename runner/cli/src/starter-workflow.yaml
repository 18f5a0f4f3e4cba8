# Runs a Proofmark suite on each pull request. A failing case is annotated at its line, and the
# artifact holds the evidence and report.html.
name: Proofmark

on:
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  proofmark:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      PROOFMARK_VERSION: "@VERSION@"
      SUITE: "@SUITE@"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: cached
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/proofmark
          key: proofmark-${{ runner.os }}-${{ runner.arch }}-${{ env.PROOFMARK_VERSION }}
      # To build from a repository, add `--git URL`.
      - if: steps.cached.outputs.cache-hit != 'true'
        run: |
          rustup toolchain install @RUST@ --profile minimal
          cargo +@RUST@ install --locked --version "$PROOFMARK_VERSION" proofmark

      # For other runtimes, add a step such as `proofmark runtimes install claude-code codex`.
      # For a real model, add `--model provider/name`, and the provider's key under `env`.
      # `exec` lets a cancellation reach Proofmark, which then stops the agents and writes its reports.
      - run: exec proofmark run -- "$SUITE"

      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: proofmark
          path: .proofmark
          include-hidden-files: true
