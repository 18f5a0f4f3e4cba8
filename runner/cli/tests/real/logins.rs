//! Subscriptions on the real agents, against made-up servers.

use parking_lot::Mutex;
use serde_json::json;

use crate::project;
use crate::support::chatgpt::{ChatGpt, TOKEN};
use crate::support::{Provider, Wire, assert_contains, http, vendor};

/// Counts the files, variables and open descriptors that hold a token. It does not spell one itself.
fn search(home: &std::path::Path) -> String {
    let places =
        format!("~ . $TMPDIR {} /proc/[0-9]*/environ /proc/[0-9]*/cmdline", home.display());
    format!(
        "n=$({{ grep -rlas 'made-up-[t]oken' {places}; for f in /proc/[0-9]*/fd/3; do test -f $f && grep -las 'made-up-[t]oken' $f; done; }} | wc -l); echo FOUND-$n"
    )
}

#[test]
fn sixteen_trials_of_codex_share_a_plan_and_hold_only_a_grant_that_dies_with_them() {
    let project = project();
    let line = format!(
        "{}; echo GRANT $PROOFMARK_GATEWAY_KEY $(grep base_url ~/.codex/config.toml) END",
        search(&project.path("../home"))
    );
    let (grants, refusals) = (Mutex::new(Vec::new()), std::sync::Arc::new(Mutex::new(Vec::new())));
    let (refused, store) = (refusals.clone(), project.path(".proofmark/runs"));
    let plan = ChatGpt::start(1, move |request| {
        let body = request.body["input"].to_string();
        if vendor::results(request) == 0 {
            return vendor::reply(
                Wire::Responses,
                "",
                &[("exec_command", json!({"cmd": line, "yield_time_ms": 30000}))],
            );
        }
        let grant =
            Vec::from_iter(body.rsplit_once("GRANT ").unwrap().1.split(' ').map(str::to_owned));
        let url = reqwest::Url::parse(grant[3].trim_matches(['"', '\\'])).unwrap();
        let count = {
            let mut grants = grants.lock();
            grants.push((grant[0].clone(), url));
            grants.len()
        };
        // The last trial keeps the gateway open, while the grants of all the others are tried.
        if count == 16 {
            let log = store
                .read_dir()
                .unwrap()
                .flatten()
                .map(|it| it.path().join("events.jsonl"))
                .find(|it| it.exists())
                .unwrap();
            let ended = || {
                std::fs::read_to_string(&log).unwrap().matches(r#""kind":"trial.finished""#).count()
            };
            crate::support::wait_until("the others end", || ended() == 15);
            for (key, url) in &grants.lock()[..15] {
                let head = format!(
                    "POST {}/responses HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {key}",
                    url.path()
                );
                let said = http(
                    url.port().unwrap(),
                    &format!("{head}\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{{}}"),
                );
                refused.lock().push(said[9..12].to_owned());
            }
        }
        vendor::reply(Wire::Responses, "Done.", &[])
    });
    plan.sign_in(&project);
    let runtime = json!({"name": "codex", "model": "openai/gpt-5.5", "config": {"login": true}});
    let case = json!({"id": "a", "prompt": "Go.", "checks": [{"request_contains": "FOUND-0"}]});
    let suite = json!({"runtimes": [runtime], "repeats": 16, "budget": {"trial": {"requests": 5}}, "cases": [case]});
    let outcome = project.run_with(suite, &["-j", "16"]).exits(0);
    assert_eq!(
        (&outcome.summary["totals"]["pass"], &outcome.trials()[0].summary["usage_source"]),
        (&json!(16), &json!("gateway"))
    );
    outcome.assert_nowhere(TOKEN);
    assert_eq!(*refusals.lock(), ["401"; 15]);
    assert!(plan.state.lock().issued > 2 && !plan.state.lock().is_signed_out);

    let doctor = project
        .proofmark(&["doctor", "suite.yaml", "--live", "--format", "json"])
        .exits(0)
        .stdout_json();
    assert_eq!(
        (&doctor[0]["live"], &doctor[0]["credentials"]),
        (&json!("pass"), &json!("ChatGPT login, through the gateway"))
    );
}

#[test]
fn claude_code_alone_holds_its_token() {
    let (project, token) = (project(), format!("sk-ant-oat01-{TOKEN}"));
    let line = search(&project.path("../home"));
    let provider = Provider::start(move |request| match vendor::results(request) {
        0 if request.body["tools"][0].is_object() => {
            vendor::reply(Wire::Anthropic, "", &[("Bash", json!({"command": line}))])
        }
        _ => vendor::reply(Wire::Anthropic, "Ready.", &[]),
    });
    let suite = |login: bool| {
        let config = json!({"login": login, "env": {"ANTHROPIC_BASE_URL": provider.url}});
        json!({"allowed_hosts": ["localhost"], "runtimes": [{"name": "claude-code", "model": "anthropic/claude-sonnet-4-5", "config": config}], "cases": [{"id": "a", "prompt": "Go."}]})
    };
    project.write(
        "../home/.claude/.credentials.json",
        json!({"claudeAiOauth": {"accessToken": token}}),
    );
    project.run(suite(true)).exits(3).only().is("unsupported").because("claude setup-token");
    let project = project.env("CLAUDE_CODE_OAUTH_TOKEN", &token);
    project.run(suite(false)).exits(3).only().is("unsupported").because("ANTHROPIC_API_KEY");

    for sandbox in ["bubblewrap", "landlock"] {
        let outcome = project.run_with(suite(true), &["--sandbox", sandbox]).exits(0);
        let trial = outcome.only().is("pass");
        assert_contains(&trial.text("tool.finished", "output"), "FOUND-0");
        assert_contains(&trial.text("warning", "message"), "the model wire is not seen");
        assert_eq!(trial.summary["usage_source"], "runtime");
        outcome.assert_nowhere(TOKEN);
    }
    assert_eq!(
        provider.requests().last().unwrap().headers["authorization"],
        format!("Bearer {token}")
    );
    let doctor = project
        .proofmark(&["doctor", "suite.yaml", "--live", "--format", "json"])
        .exits(0)
        .stdout_json();
    assert_eq!(
        (&doctor[0]["live"], &doctor[0]["credentials"]),
        (&json!("pass"), &json!("own login (wire not seen)"))
    );
}
