# Builds the binaries, wheels and npm packages for a version's tag, and drafts a release with their
# checksums. It publishes to no registry.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
    env:
      TARGET: ${{ matrix.target }}
      # The workflow that `init` writes then names this release's action.
      PROOFMARK_SOURCE: ${{ github.repository }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal --component llvm-tools && rustup default 1.95
      - name: Build, pack and try
        run: |
          proofmark="$(packaging/build)"
          test "$("$proofmark" --version)" = "proofmark ${GITHUB_REF_NAME#v}"
          python3 packaging/pack.py "$proofmark" "$TARGET" packages
          packaging/try packages
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.target }}
          path: packages
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum proofmark* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes proofmark* SHA256SUMS
