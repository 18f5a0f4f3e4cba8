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
    local version history
    local platform="$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-self-hosted}"
    local home="${PROOFMARK_HOME:-$RUNNER_TEMP/proofmark-home}"
    if [ -n "$INPUT_BINARY" ]; then
        version="$(digest <"$INPUT_BINARY")"
    else
        version="$(digest <<<"$(source_digest) $INPUT_SHA256")"
    fi
    output bin "$RUNNER_TEMP/proofmark-$version"
    output binary-key "proofmark-$platform-$version"
    output home "$home"
    echo "PROOFMARK_HOME=$home" >>"$GITHUB_ENV"
    if [ "$INPUT_COMMAND" = install ]; then
        return
    elif [ "$INPUT_HISTORY" = true ]; then
        # A cache is restored only to the path that it was saved from.
        history="proofmark-history-$(digest <<<"${GITHUB_WORKFLOW:-} ${GITHUB_JOB:-} $INPUT_NAME")"
        rm -rf "${RUNNER_TEMP:?}/$history" "${RUNNER_TEMP:?}/$history.earlier"
        output history-key "$history-"
        output store "$RUNNER_TEMP/$history"
    else
        # A store of its own, so that an earlier step's results cannot be taken for this one's.
        output store "$(mktemp -d "$RUNNER_TEMP/proofmark-store.XXXXXX")"
    fi
}

# Installs the binary of the release that the action is named by. It returns 1 if there is none, and
# ends the step if there is one that cannot be had or does not match its digest.
download() {
    local version target name archive="$RUNNER_TEMP/proofmark.tar.gz" status expected="$INPUT_SHA256"
    version="v$(sed -n 's/^version = "\(.*\)"/\1/p' "$checkout/Cargo.toml")"
    case "$RUNNER_ARCH" in X64) target=x86_64 ;; ARM64) target=aarch64 ;; *) return 1 ;; esac
    case "$RUNNER_OS" in Linux) target+=-unknown-linux-gnu ;; macOS) target+=-apple-darwin ;; *) return 1 ;; esac
    [ -n "$SOURCE" ] && [ "$SOURCE_REF" = "$version" ] || return 1

    local release="$GITHUB_SERVER_URL/$SOURCE/releases/download/$version" fetch=(curl -sSL --retry 3)
    name="proofmark-$version-$target"
    status="$("${fetch[@]}" --output "$archive" --write-out '%{http_code}' "$release/$name.tar.gz")" || exit 2
    [ "$status" != 404 ] || return 1
    [ -n "$expected" ] ||
        expected="$("${fetch[@]}" --fail "$release/SHA256SUMS" | awk -v file="$name.tar.gz" '$2 == file { print $1 }')"
    if [ -z "$expected" ] || [ "$(openssl dgst -sha256 -r <"$archive" | cut -c 1-64)" != "$expected" ]; then
        echo "::error::$name.tar.gz (HTTP $status) does not have the expected SHA-256."
        exit 2
    fi
    tar -xzf "$archive" -C "$BIN/bin" --strip-components 1 "$name/proofmark" || exit 2
}

install_binary() {
    mkdir -p "$BIN/bin"
    if [ -n "$INPUT_BINARY" ]; then
        install -m 755 -- "$INPUT_BINARY" "$BIN/bin/proofmark"
    elif [ ! -x "$BIN/bin/proofmark" ] && ! download; then
        if [ -n "$INPUT_SHA256" ]; then
            echo "::error::The input 'sha256' needs the action to be named by a release's tag."
            exit 2
        fi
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

# Appends the input `paths` to the array `words`, split at line ends only. A glob that matches nothing
# stays, and is reported as a missing file.
add_paths() {
    local path IFS=$'\r\n'
    words+=(--)
    for path in $INPUT_PATHS; do
        words+=("$path")
    done
}

choose_runtimes() {
    local interpreters names="${INPUT_INSTALL//[[:space:]]/}" words=(runtimes needed)
    if [ "$names" = suite ]; then
        add_paths
        names="$(proofmark "${words[@]}" | paste -s -d , -)"
    fi
    [ -n "$names" ] || return 0
    # An install is bound to the interpreter that made it.
    interpreters="$(node --version || true; command -v python3 && python3 --version || true)"
    output names "$names"
    output key "proofmark-runtimes-$(digest <<<"$BINARY_KEY $interpreters $names")"
}

install_runtimes() {
    exec proofmark runtimes install -- "$RUNTIMES"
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
    local line baseline="$INPUT_BASELINE" words=("$INPUT_COMMAND" "--store=$STORE" "--out=$STORE/reports")
    [ -z "$INPUT_RUNTIMES" ] || words+=("--runtime=${INPUT_RUNTIMES//[[:space:]]/}")
    [ -z "$INPUT_MODEL" ] || words+=("--model=$INPUT_MODEL")
    [ -z "$INPUT_SANDBOX" ] || words+=("--sandbox=$INPUT_SANDBOX")
    [ -z "$INPUT_SHARD" ] || words+=("--shard=$INPUT_SHARD")
    if [ -z "$baseline" ] && [ "$INPUT_HISTORY" = true ] && compgen -G "$STORE/runs/*/seal.json" >/dev/null; then
        baseline=last:10
    fi
    [ "$INPUT_HISTORY" != true ] || compgen -G "$STORE/runs/*" >"$STORE.earlier" || true
    [ "${baseline:-none}" = none ] || words+=("--baseline=$baseline")
    while IFS= read -r line; do
        [ -z "$line" ] || words+=("$line")
    done <<<"${INPUT_ARGS//$'\r'/}"
    add_paths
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

# A red run that had no gate would be the next one's baseline, and so is kept only if it is accepted.
# Nothing is pruned while the gate is red, since the last good run would go.
report_history() {
    local verdict
    verdict="$(jq --raw-output '.gate.verdict // if .totals | .fail + .timeout + .error > 0 then "red" else "pass" end' \
        "$STORE/reports/summary.json")"
    [ "$INPUT_BASELINE" != none ] || verdict=pass
    [ "$verdict" = red ] || output keep true
    [ "$verdict" != pass ] || proofmark runs prune --keep 30 "--store=$STORE"
    proofmark history --format html "--store=$STORE" "--out=$STORE/reports"
}

drop_history() {
    local earlier
    if [ -f "$STORE.earlier" ]; then
        while IFS= read -r earlier; do rm -rf "$earlier"; done <"$STORE.earlier"
    else
        rm -rf "$STORE/runs"
    fi
}

"$1"
