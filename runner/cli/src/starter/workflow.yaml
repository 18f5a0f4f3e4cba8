# Runs a Proofmark suite, and turns a pull request red only for what got worse. Runs of the default
# branch are kept in the Actions cache, and the last ten are the baseline.
name: Proofmark

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:
    inputs:
      accept:
        description: Take this run's results as the baseline, even if they are worse
        type: boolean

permissions:
  contents: read
  pull-requests: write

jobs:
  proofmark:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
          package-manager-cache: false

      # For a real model, add `model: provider/name`, and the provider's key under `env`.
      # A pull request that removes a case is red, unless you add `args: --allow-removed`.
      - uses: @ACTION@
        with:
          paths: @SUITE@
          install: suite
          bubblewrap: true
          history: true
          baseline: ${{ inputs.accept && 'none' || '' }}
          comment: true
