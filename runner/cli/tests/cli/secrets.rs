//! Credentials that no spec calls secrets, and who can read the store.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::{Project, Provider, Response, assert_contains, free_port};

const PLAIN: &str = "cases: [{id: a, prompt: x, files: {f: x}, script: [{say: a}]}]";

#[test]
fn a_key_in_a_base_url_is_nowhere_when_the_provider_cannot_be_reached() {
    let url = format!("http://me:made-up-2@127.0.0.1:{}/v1?key=made-up-1&k=made-up-3", free_port());
    let project = Project::new().env("OPENAI_BASE_URL", &url).env("OPENAI_API_KEY", "made-up-4");
    let providers = json!({"own": {"wire": "chat", "base_url": url.replace("made", "also-made")}});
    let cases = json!([{"id": "a", "prompt": "x"}]);
    let run = project
        .run(json!({"providers": providers, "models": ["openai/m", "own/m"], "cases": cases}));
    assert_eq!(run.column("status"), ["error", "error"]);
    assert_contains(run.column("reason")[0].as_str().unwrap(), "cannot be reached");
    run.assert_nowhere("made-up-");
}

#[test]
fn a_key_in_a_base_url_reaches_the_provider_and_its_echo_is_redacted() {
    let provider = Provider::start(|request| {
        Response::error(400, &format!("{} {}", request.target, request.headers["authorization"]))
    });
    let url = format!("{}/v1?key=made-up-1", provider.url.replace("://", "://me:made-up-2@"));
    let mut suite = provider.suite(json!([{"id": "a", "prompt": "x"}]));
    suite["providers"]["local"]["base_url"] = url.into();
    let run = Project::new().run(suite);
    run.only().is("error").because("?key=[redacted] Basic [redacted]");
    assert_contains(&provider.requests()[0].target, "?key=made-up-1");
    run.assert_nowhere("made-up-");
}

#[test]
fn passed_keys_and_unused_providers_keys_are_redacted_in_a_run_and_its_regrade() {
    let project = Project::new()
        .env("NPM_TOKEN", "made-up-npm")
        .env("DATABASE_URL", "postgres://app:made-up-password@db.test/shop")
        .env("GIT_AUTHOR_NAME", "Plain Name")
        .env("ANTHROPIC_API_KEY", "made-up-anthropic")
        .env("MISTRAL_API_KEY", "made-up-mistral");
    project.write("app/settings", "made-up-anthropic made-up-mistral");
    let mut suite = json!({
        "pass_env": ["NPM_TOKEN", "DATABASE_URL", "GIT_AUTHOR_NAME"],
        "env": {"SERVICE_SECRET": "made-up-service"},
        "cases": [{"id": "a", "prompt": "x", "workspace": "app",
            "script": [{"shell": "env > seen; cat seen settings"}, {"say": "a"}],
            "checks": [{"command": "test $(printf %s $NPM_TOKEN | wc -c) = 11"}]}],
    });
    let run = project.run(&suite).exits(0);
    let output = run.only().text("tool.finished", "output");
    ["NPM_TOKEN=[redacted]", "postgres://[redacted]@db.test/shop", "Plain Name"]
        .iter()
        .for_each(|part| assert_contains(&output, part));
    run.assert_nowhere("made-up-");

    // A check that only the regrade runs, on evidence that had nothing to redact.
    suite["cases"] = json!([{"id": "a", "prompt": "x", "script": [{"say": "a"}]}]);
    project.run(&suite).exits(0);
    suite["cases"][0]["checks"] = json!([{"command": "echo is $NPM_TOKEN; exit 1"}]);
    let again = project.write("suite.yaml", suite).proofmark(&["regrade", "latest", "suite.yaml"]);
    again.only().is("fail").because("is [redacted]");
    again.assert_nowhere("made-up-");
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// What `git add -A` would take from the project.
fn untracked(project: &Project) -> String {
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        let ran = git.args(arguments).current_dir(project.path("")).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        String::from_utf8(ran.stdout).unwrap()
    };
    git(&["init", "-q"]);
    git(&["ls-files", "--others", "--exclude-per-directory=.gitignore"])
}

#[test]
fn the_store_is_its_owners_alone_and_git_ignores_it() {
    let project = Project::new();
    project.write("suite.yaml", PLAIN);
    let run = project.proofmark_under("umask 0;", &["run", "suite.yaml"]).exits(0);
    assert_eq!(mode(&run.store), 0o700);
    let (mut paths, mut files): (Vec<PathBuf>, _) = (vec![run.store.join("runs")], 0);
    while let Some(path) = paths.pop() {
        assert_eq!(mode(&path), if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        match path.read_dir() {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files += 1,
        }
    }
    assert!(files > 2, "a log, a seal and blobs");
    assert_eq!(untracked(&project), "suite.yaml\n");
}

#[test]
fn a_store_in_the_users_own_directory_claims_only_its_runs() {
    let project = Project::new();
    project.write("shared/notes.txt", "mine");
    let before = mode(&project.path("shared"));
    project.run_with(PLAIN, &["--store", "shared", "--out", "../out"]).exits(0);
    assert_eq!(
        (mode(&project.path("shared")), mode(&project.path("shared/runs"))),
        (before, 0o700)
    );
    assert_eq!(untracked(&project), "shared/notes.txt\nsuite.yaml\n");
}
