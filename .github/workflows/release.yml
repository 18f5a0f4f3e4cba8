# Builds Linux and macOS binaries for a version's tag, and drafts a release with their checksums.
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
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          # The oldest image gives the binary that runs on the most C libraries.
          - {runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-22.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15, target: aarch64-apple-darwin}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --locked --release --target "$TARGET"
      - name: Try the binary, and pack it
        run: |
          proofmark="$PWD/target/$TARGET/release/proofmark"
          test "$("$proofmark" --version)" = "proofmark ${GITHUB_REF_NAME#v}"
          (cd "$(mktemp -d)" && unset GITHUB_ACTIONS && "$proofmark" init && "$proofmark" run)
          name="proofmark-$GITHUB_REF_NAME-$TARGET"
          mkdir -p "$name/completions"
          cp "$proofmark" README.md LICENSE-APACHE LICENSE-MIT "$name"
          "$proofmark" completions bash >"$name/completions/proofmark.bash"
          "$proofmark" completions zsh >"$name/completions/_proofmark"
          "$proofmark" completions fish >"$name/completions/proofmark.fish"
          tar -czf "$name.tar.gz" "$name"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: proofmark-*.tar.gz
          if-no-files-found: error

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum proofmark-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes proofmark-*.tar.gz SHA256SUMS
