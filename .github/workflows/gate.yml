# Runs a suite before and after a pull request, and is red only for what got worse.
name: Gate

on: pull_request

permissions:
  contents: read

concurrency:
  group: gate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/checkout@v6
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24

      # Failures on the base branch are known ones. With no baseline, every failure below counts.
      - id: base
        continue-on-error: true
        uses: ./.github/actions/proofmark
        with:
          working-directory: base
          paths: specs/repair.yaml
          install: claude-code,codex,opencode
          bubblewrap: true
          annotate: false
          artifact: proofmark-base

      - uses: ./.github/actions/proofmark
        with:
          paths: specs/repair.yaml
          install: claude-code,codex,opencode
          bubblewrap: true
          baseline: ${{ steps.base.outputs.evidence }}
