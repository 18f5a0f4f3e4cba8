#!/usr/bin/env bash
# The action's shell steps; the first argument names one. It keeps to macOS's bash 3.2.
set -euo pipefail
checkout="$(cd "$GITHUB_ACTION_PATH/../../.." && pwd)"

output() { printf '%s=%s\n' "$1" "$2" >>"$GITHUB_OUTPUT"; }

digest() { git hash-object --stdin; }

# The action's copy of the repository has no .git, so its revision is told by its files.
source_digest() {
    (cd "$checkout" && find Cargo.toml Cargo.lock runner -type f | LC_ALL=C sort | tr '\n' '\0' |
        xargs -0 cat | digest)
}

prepare() {
    case "$INPUT_COMMAND" in
    run | probe | merge | install) ;;
    *)
        echo "::error::The input 'command' must be run, probe, merge or install."
        exit 2
        ;;
    esac
    local version interpreters
    local platform="$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-self-hosted}"
    local home="${PROOFMARK_HOME:-$RUNNER_TEMP/proofmark-home}"
    if [ -n "$INPUT_BINARY" ]; then
        version="$(digest <"$INPUT_BINARY")"
    else
        version="$(source_digest)"
    fi
    output bin "$RUNNER_TEMP/proofmark-$version"
    output binary-key "proofmark-$platform-$version"
    output home "$home"
    echo "PROOFMARK_HOME=$home" >>"$GITHUB_ENV"
    if [ -n "$INPUT_INSTALL" ]; then
        # An install is bound to the interpreter that made it.
        interpreters="$(node --version || true; command -v python3 && python3 --version || true)"
        output runtimes-key "proofmark-runtimes-$platform-$(digest <<<"$version $interpreters $INPUT_INSTALL")"
    fi
    # A store of its own, so that an earlier step's results cannot be taken for this one's.
    [ "$INPUT_COMMAND" = install ] || output store "$(mktemp -d "$RUNNER_TEMP/proofmark-store.XXXXXX")"
}

install_binary() {
    mkdir -p "$BIN/bin"
    if [ -n "$INPUT_BINARY" ]; then
        install -m 755 -- "$INPUT_BINARY" "$BIN/bin/proofmark"
    elif [ ! -x "$BIN/bin/proofmark" ]; then
        if command -v rustup >/dev/null; then
            RUSTUP_TOOLCHAIN="$(sed -n 's/^rust-version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")"
            export RUSTUP_TOOLCHAIN
            rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
        fi
        cargo install --locked --path "$checkout/runner/cli" --root "$BIN" \
            --target-dir "$RUNNER_TEMP/proofmark-build"
    fi
    "$BIN/bin/proofmark" --version
    echo "$BIN/bin" >>"$GITHUB_PATH"
}

install_runtimes() {
    exec proofmark runtimes install -- "${INPUT_INSTALL//[[:space:]]/}"
}

prepare_bubblewrap() {
    if [ "$RUNNER_OS" != Linux ]; then
        echo "::error::Bubblewrap needs a Linux runner."
        exit 2
    fi
    local as_root=(sudo)
    [ "$(id -u)" != 0 ] || as_root=(env)
    # Claude Code's own sandbox also needs socat.
    if ! command -v bwrap >/dev/null || ! command -v socat >/dev/null; then
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -y -qq bubblewrap socat
    fi
    local try=(bwrap --unshare-all --ro-bind / / true)
    if ! "${try[@]}" 2>/dev/null; then
        "${as_root[@]}" sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
        "${try[@]}"
    fi
}

run() {
    local line path words=("$INPUT_COMMAND" "--store=$STORE" "--out=$STORE/reports")
    [ -z "$INPUT_RUNTIMES" ] || words+=("--runtime=${INPUT_RUNTIMES//[[:space:]]/}")
    [ -z "$INPUT_MODEL" ] || words+=("--model=$INPUT_MODEL")
    [ -z "$INPUT_SANDBOX" ] || words+=("--sandbox=$INPUT_SANDBOX")
    [ -z "$INPUT_SHARD" ] || words+=("--shard=$INPUT_SHARD")
    [ -z "$INPUT_BASELINE" ] || words+=("--baseline=$INPUT_BASELINE")
    while IFS= read -r line; do
        [ -z "$line" ] || words+=("$line")
    done <<<"${INPUT_ARGS//$'\r'/}"
    words+=(--)
    # Split at line ends only. A glob that matches nothing stays, and is reported as a missing file.
    local IFS=$'\r\n'
    for path in $INPUT_PATHS; do
        words+=("$path")
    done
    [ "$INPUT_ANNOTATE" != false ] || unset GITHUB_ACTIONS GITHUB_STEP_SUMMARY
    exec proofmark "${words[@]}"
}

results() {
    local summary="$STORE/reports/summary.json"
    [ -f "$summary" ] || return 0
    jq --raw-output --arg store "$STORE" \
        '{run, head, sealed, evidence: "\($store)/runs/\(.run)", reports: "\($store)/reports"} + .totals
        | to_entries[] | "\(.key)=\(.value)"' "$summary" >>"$GITHUB_OUTPUT"
}

"$1"
