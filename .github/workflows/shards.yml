# Splits a suite over several jobs, and merges their evidence into one run.
name: Shards

on: workflow_dispatch

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      # The verdict is the merge's, which refuses a missing or unfinished shard.
      - continue-on-error: true
        uses: ./.github/actions/proofmark
        with:
          paths: specs/repair.yaml
          install: claude-code,codex,opencode
          bubblewrap: true
          args: --repeats=3
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          annotate: false
          artifact: shard-${{ matrix.shard }}

  merge:
    needs: shard
    # GitHub counts a skipped job as a required check that passed.
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: shards
      - uses: ./.github/actions/proofmark
        with:
          command: merge
          paths: shards/*/runs/*
