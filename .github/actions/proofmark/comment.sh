#!/usr/bin/env bash
# Puts a run's report in this job's one comment on the pull request. A comment that cannot be written,
# as from a fork, changes no verdict.
set -euo pipefail
marker="<!-- proofmark $(git hash-object --stdin <<<"$GITHUB_WORKFLOW $GITHUB_JOB $NAME") -->"
issues="$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/issues"

# The token goes by a descriptor, since any process can read another's arguments.
api() {
    curl --silent --show-error --fail --max-time 60 --header @<(echo "Authorization: Bearer $TOKEN") \
        --header "Accept: application/vnd.github+json" "$@"
}

# GitHub takes 65,536 characters. A run with no report must not leave the last one's verdict standing.
body() {
    local report="$MARKDOWN" job="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
    [ -f "$report" ] || report=/dev/null
    jq --null-input --rawfile report "$report" --arg marker "$marker" --arg job "$job" '
        ($report | if . == "" then "**Proofmark did not get as far as a result.**\n"
            elif length > 60000 then .[:60000] | sub("[^\n]*$"; "") + "\nThe rest did not fit here.\n"
            else . end) as $text
        | {body: "\($marker)\n\($text)\n[The job, with the evidence and report.html](\($job))"}'
}

# Anyone can write the marker, so only a bot's comment counts.
earlier() {
    local page listed id
    for page in $(seq 30); do
        listed="$(api "$issues/$NUMBER/comments?per_page=100&page=$page")" || return
        id="$(jq --arg marker "$marker" \
            'first(.[] | select(.user.type == "Bot" and (.body | startswith($marker))) | .id)' <<<"$listed")"
        if [ -n "$id" ] || [ "$(jq length <<<"$listed")" -lt 100 ]; then break; fi
    done
    echo "$id"
}

publish() {
    local id
    id="$(earlier)" || return
    if [ -n "$id" ]; then
        body | api --request PATCH --data @- "$issues/comments/$id"
    else
        body | api --data @- "$issues/$NUMBER/comments"
    fi
}

publish >/dev/null || echo "::warning::The comment was not written. The job needs 'pull-requests: write', which a fork's lacks."
