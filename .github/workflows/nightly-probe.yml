# Probes each runtime's newest release, and is red where a cell is worse than in reports/.
name: Nightly probe

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  probe:
    name: ${{ matrix.runtime }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runtime: claude-code, npm: "@anthropic-ai/claude-code"}
          - {runtime: codex, npm: "@openai/codex"}
          - {runtime: opencode, npm: opencode-ai}
          - {runtime: gemini, npm: "@google/gemini-cli"}
          - {runtime: qwen, npm: "@qwen-code/qwen-code"}
          - {runtime: claude-acp, npm: "@agentclientprotocol/claude-agent-acp"}
          - {runtime: codex-acp, npm: "@agentclientprotocol/codex-acp"}
          - {runtime: grok, npm: "@xai-official/grok"}
          - {runtime: agent-runtime, npm: "@clearideas/agent-runtime"}
          - {runtime: deepseek-harness, pypi: deepseek-harness-runtime-bin, prereleases: true}
          - {runtime: openai-agents, pypi: openai-agents}
          - {runtime: pydanticai, pypi: pydantic-ai-slim}
          - {runtime: adk, pypi: google-adk}
          - {runtime: deepagents, pypi: deepagents}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - id: newest
        name: Find the newest release
        shell: bash
        env:
          NPM: ${{ matrix.npm }}
          PYPI: ${{ matrix.pypi }}
          PRERELEASES: ${{ matrix.prereleases }}
        run: |
          if [ -n "$NPM" ]; then
            version="$(npm view "$NPM" version)"
          else
            version="$(python3 -m pip index versions ${PRERELEASES:+--pre} "$PYPI" | sed -n '1s/.*(\(.*\))/\1/p')"
          fi
          test -n "$version"
          echo "version=$version" >>"$GITHUB_OUTPUT"
      - uses: ./.github/actions/proofmark
        with:
          command: probe
          install: ${{ matrix.runtime }}@${{ steps.newest.outputs.version }}
          runtimes: ${{ matrix.runtime }}
          bubblewrap: true
          baseline: reports/probes.json
          artifact: probe-${{ matrix.runtime }}
