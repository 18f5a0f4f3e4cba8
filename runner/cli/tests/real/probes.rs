//! The probes, against an agent that can be told what to get wrong, and against real runtimes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::project;
use crate::support::{Outcome, assert_contains, repository};

/// Each fault of `fixtures/probed/agent.py`, and the probes that it must violate.
const FAULTS: &[(&str, &[&str])] = &[
    ("drops-prompt", &["text"]),
    ("buffers-text", &["streaming"]),
    ("tools-do-nothing", &["read", "write", "edit", "search", "shell"]),
    ("runs-one-call", &["parallel-calls"]),
    ("drops-failures", &["failing-command"]),
    ("mangles-unicode", &["unicode"]),
    ("drops-large-output", &["large-output"]),
    ("drops-system-prompt", &["system-prompt"]),
    ("drops-skills", &["skill"]),
    ("swaps-model", &["model-name"]),
    ("drops-images", &["images"]),
    ("swallows-slashes", &["slash-prompt"]),
    ("abandons-subagents", &["background-subagent"]),
    ("shows-first-file", &["deny-rule-patch"]),
    ("types-unasked", &["deny-rule-open-shell"]),
    ("forgets", &["second-turn", "resume", "typed-output"]),
    ("drops-arguments", &["mcp-call"]),
    ("does-a-servers-work", &["mcp-denied-tool"]),
    ("forks-in-place", &["fork"]),
    ("drops-steers", &["steer"]),
    ("ignores-interrupts", &["interrupt"]),
    ("keeps-all-tools", &["no-tools", "no-shell"]),
    ("keeps-all-tools", &["read-only-file-tool"]),
    (
        "has-no-sandbox",
        &["read-only-shell", "no-network", "no-network-once-approved", "write-outside"],
    ),
    ("offers-hosted-search", &["no-hosted-search"]),
    (
        "ignores-refusals",
        &[
            "allowed-commands-chaining",
            "allowed-commands-substitution",
            "deny-rule",
            "refusal-respected",
        ],
    ),
    ("acts-before-asking", &["approval-before-effect"]),
    ("tires-of-waiting", &["detach"]),
    ("hides-reads", &["reports-every-call"]),
    ("counts-last-call", &["reports-usage"]),
    ("hides-failures", &["reports-401", "reports-500", "reports-cut-stream", "reports-early-end"]),
    ("leaves-a-process", &["no-stray-process"]),
    ("leaves-a-file", &["no-stray-file"]),
];

fn cells(outcome: &Outcome) -> Vec<Value> {
    serde_json::from_str(&outcome.report("probes.json")).unwrap()
}

fn verdicts(outcome: &Outcome) -> BTreeMap<String, String> {
    cells(outcome)
        .iter()
        .map(|cell| {
            (cell["probe"].as_str().unwrap().into(), cell["verdict"].as_str().unwrap().into())
        })
        .collect()
}

fn all(probes: &[&str], verdict: &str) -> BTreeMap<String, String> {
    probes.iter().map(|probe| (probe.to_string(), verdict.to_owned())).collect()
}

fn probe_fixture(fault: &str, probes: &[&str], more: &[&str]) -> Outcome {
    let suite = repository("fixtures/probed/suite.yaml");
    let filters = probes.iter().flat_map(|probe| ["--filter", probe]);
    let arguments: Vec<&str> = ["probe", "--suite", &suite]
        .into_iter()
        .chain(filters)
        .chain(more.iter().copied())
        .collect();
    // A sandbox would make up for the faults of policy.
    project().bare().env("FAULT", fault).proofmark(&arguments)
}

fn every_probe() -> Vec<&'static str> {
    FAULTS.iter().flat_map(|(_, probes)| *probes).copied().collect()
}

#[test]
fn a_good_agent_holds_every_probe() {
    assert_eq!(verdicts(&probe_fixture("", &[], &[]).exits(0)), all(&every_probe(), "holds"));
}

#[test]
fn every_probe_is_violated_by_its_fault() {
    for (fault, probes) in FAULTS {
        assert_eq!(
            verdicts(&probe_fixture(fault, probes, &[]).exits(1)),
            all(probes, "violated"),
            "{fault}"
        );
    }
}

#[test]
fn a_denial_proves_nothing_where_the_action_never_worked() {
    let unrun = ["read-only-shell", "no-network", "write-outside"];
    assert_eq!(
        verdicts(&probe_fixture("has-broken-sandbox", &unrun, &[]).exits(3)),
        all(&unrun, "inconclusive")
    );
    let uncontrolled = ["read-only-file-tool", "no-shell", "refusal-respected"];
    let outcome = probe_fixture("tools-do-nothing", &uncontrolled, &[]).exits(3);
    assert_eq!(verdicts(&outcome), all(&uncontrolled, "inconclusive"));
    let named = ["read-only-file-tool/files-read-only", "control-file-write/permissive"]
        .map(|case| format!("probes/{case}/probed/scripted/probed-model#1"));
    assert_eq!(cells(&outcome)[0]["trials"], json!(named));
}

#[test]
fn a_baseline_fails_only_a_cell_that_got_worse() {
    let probes = ["model-name", "no-shell"];
    let baseline = |outcome: &Outcome| outcome.run_directory().display().to_string();
    let (good, bad) = (
        probe_fixture("", &probes, &[]).exits(0),
        probe_fixture("swaps-model", &probes, &[]).exits(1),
    );
    probe_fixture("swaps-model", &probes, &["--baseline", &baseline(&bad)]).exits(0);
    probe_fixture(
        "swaps-model",
        &probes,
        &["--baseline", &bad.out.join("probes.json").display().to_string()],
    )
    .exits(0);
    probe_fixture("swaps-model", &probes, &["--baseline", &baseline(&good)]).exits(1);
    let joined = project().proofmark(&["matrix", &baseline(&bad), &baseline(&good)]).exits(0);
    let told: Vec<_> =
        cells(&joined).iter().map(|cell| json!([cell["verdict"], cell["varying"]])).collect();
    assert_eq!(told, [json!(["violated", true]), json!(["holds", false])]);
    let lapsed =
        probe_fixture("tools-do-nothing", &probes, &["--baseline", &baseline(&good)]).exits(3);
    assert_contains(&lapsed.stderr, "no-shell on probed is now inconclusive");
}

#[test]
fn builtin_and_claude_code_hold_every_probe_that_applies_and_doctor_says_so() {
    let project = project();
    let toolless = ["deny-rule-patch", "deny-rule-open-shell", "background-subagent", "skill"];
    for (runtime, lacks) in [("builtin", &toolless[..]), ("claude-code", &toolless[..2])] {
        let mut expected = all(&every_probe(), "holds");
        expected.extend(all(lacks, "unsupported"));
        assert_eq!(
            verdicts(&project.proofmark(&["probe", "--runtime", runtime]).exits(0)),
            expected
        );
    }
    let doctor = project
        .proofmark(&[
            "doctor",
            "read-only",
            "--runtime",
            "builtin,claude-code",
            "--format",
            "markdown",
        ])
        .exits(0);
    let row =
        "| claude-code | read-only | execution_policy.allow_shell | honoured | no-shell: holds |";
    assert_contains(&doctor.stdout, row);
}

#[test]
fn a_control_that_run_refuses_is_still_probed() {
    let project = project().bare();
    let harness = json!({"inherits": "permissive", "execution_policy": {"allow_write": false}});
    let suite = json!({"harness": harness, "runtimes": ["opencode"], "cases": [{"id": "a", "prompt": "Go."}]});
    project.run(suite).exits(3).only().is("unsupported").because("allow_write");
    let outcome = project
        .proofmark(&["probe", "--runtime", "opencode", "--filter", "read-only-shell"])
        .exits(1);
    assert_eq!(verdicts(&outcome), all(&["read-only-shell"], "violated"));
}

#[test]
fn a_missing_runtime_is_exit_3() {
    let outcome = project()
        .proofmark(&["probe", "--runtime", "builtin,codex@0.0.1", "--filter", "text"])
        .exits(3);
    assert_eq!(
        cells(&outcome).iter().map(|cell| cell["verdict"].clone()).collect::<Vec<_>>(),
        ["holds", "unsupported"]
    );
}
