//! The second test tier: the real agents, bubblewrap, and other people's readers. Run it with
//! `.ci/run`. A test that lacks its runtime fails; the ignored ones are the sweeps of `.ci/full`.

#[path = "../support/mod.rs"]
mod support;

mod action;
mod agents;
mod audit;
mod browser;
mod confinement;
mod containers;
mod engines;
mod evals;
mod every_runtime;
mod experiments;
mod habits;
mod harbor;
mod harbor_services;
mod harnesses;
mod keeper;
mod local_model;
mod logins;
mod mcp;
mod own_agents;
mod podman;
mod probes;
mod readers;
mod remote;
mod statistics;
mod tls;
mod toolchains;
mod translation;

use std::ffi::OsString;

use support::Project;

const CLIENTS: [&str; 10] = [
    "claude",
    "codex",
    "opencode",
    "gemini",
    "qwen",
    "grok",
    "dsh",
    "agy",
    "cursor-agent",
    "codex-acp",
];

#[allow(
    clippy::disallowed_methods,
    reason = "the tests find their own tools, and are not the product"
)]
fn required(name: &str) -> OsString {
    std::env::var_os(name)
        .unwrap_or_else(|| panic!("{name} is not set; run these tests with .ci/run"))
}

/// The caller's PATH, less version managers' shims and any directory that holds a coding client.
fn clean_path() -> OsString {
    let path = required("PATH");
    let clean = std::env::split_paths(&path).filter(|directory| {
        !directory.ends_with("shims")
            && CLIENTS.iter().all(|client| !directory.join(client).exists())
    });
    std::env::join_paths(clean).unwrap()
}

/// Runs one of the Python files beside this one in the project, and reads what it prints.
fn python(project: &Project, script: &str, arguments: &[&str]) -> serde_json::Value {
    let mut python = std::process::Command::new(required("PROOFMARK_TEST_PYTHON"));
    python.arg(support::repository(&format!("runner/cli/tests/real/{script}"))).args(arguments);
    let output = python.current_dir(project.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A project that sees the managed installs, on a machine with no way out.
fn project() -> Project {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    // Another test's image build may have a bridge just now, which leads nowhere.
    let is_default = |route: &str| route.split('\t').nth(1) == Some("00000000");
    assert!(!routes.lines().any(is_default), "real agents run only under .ci/offline");
    Project::new().env("PROOFMARK_HOME", required("PROOFMARK_HOME")).env("PATH", clean_path())
}

/// The code blocks of a page of the manual.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(support::repository(page)).unwrap();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}
