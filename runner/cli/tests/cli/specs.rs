//! Reading suites and harnesses.

mod harness_format;
mod project_file;

use serde_json::json;

use crate::support::{Project, agent, assert_contains};

const CASES: &str = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]\n";

/// What `validate` says of a bad file.
#[track_caller]
fn complaint(text: impl std::fmt::Display) -> String {
    Project::new().write("spec.yaml", text).proofmark(&["validate", "spec.yaml"]).exits(2).stderr
}

#[test]
fn an_unknown_key_is_shown_with_its_place_and_the_nearest_valid_one() {
    for (text, line, written, nearest) in [
        ("cases: []\nrepeets: 2\n", 2, "repeets: 2", "`repeats`"),
        ("cases:\n  - id: a\n    promt: Go.\n", 3, "promt: Go.", "`prompt`"),
        (
            "cases:\n  - id: a\n    prompt: Go.\n    checks:\n      - file_exist: x\n",
            5,
            "file_exist: x",
            "`file_exists`",
        ),
        (
            "cases:\n  - id: a\n    prompt: Go.\n    script:\n      - shel: ls\n",
            5,
            "shel: ls",
            "`shell`",
        ),
        (
            "name: h\nexecution_policy:\n  allow_writ: true\n",
            3,
            "allow_writ: true",
            "`allow_write`",
        ),
        (
            "cases: []\nharness:\n  execution_policy:\n    alow_shell: true\n",
            4,
            "alow_shell: true",
            "`allow_shell`",
        ),
        (
            "cases: []\nruntimes:\n  - name: builtin\n    modle: scripted\n",
            4,
            "modle: scripted",
            "`model`",
        ),
    ] {
        let message = complaint(text);
        for part in [&format!("spec.yaml:{line}"), written, nearest] {
            assert_contains(&message, part);
        }
    }
}

#[test]
fn a_bad_value_is_shown_with_its_line() {
    for (bad, named) in [
        ("version: 2", "version"),
        ("timeout: soon", "soon"),
        ("repeats: 0", "repeats"),
        ("approvals: maybe", "maybe"),
        ("runtimes: [codx]", "`codex`"),
        ("models: [opnai/gpt]", "`openai`"),
        ("harness: missing.yaml", "missing.yaml"),
        ("pass_env: [GITHUB_TOKEN]", "GITHUB_TOKEN"),
        ("cases: []", "cases"),
        ("providers: {p: {format: chat, base_url: 'http://p'}}", "one of: wire"),
        ("providers: {p: {wire: openai, base_url: 'http://p'}}", "chat"),
        ("runtimes: [{name: builtin, config: {enforces: [write]}}]", "allow_write"),
    ] {
        let message = complaint(format!("{CASES}{bad}\n"));
        assert_contains(&message, "spec.yaml:2");
        assert_contains(&message, named);
    }
}

#[test]
fn a_case_that_could_mislead_is_invalid() {
    for (case, named) in [
        ("{id: a, prompt: Again.}", "`a`"),
        ("{id: b}", "`prompt`"),
        ("{id: b, prompt: Go., checks: [output_contains: '']}", "empty"),
        ("{id: b, prompt: Go., checks: [output_contains: ]}", "output_contains"),
        ("{id: b, prompt: Go., checks: [{file_exists: x, file_absent: y}]}", "file_absent"),
        ("{id: b, prompt: Go., checks: [file_absent: ../x]}", "inside the workspace"),
        ("{id: b, prompt: Go., files: {../x: y}}", "inside the workspace"),
        ("{id: b, prompt: Go., workspace: nowhere}", "nowhere"),
    ] {
        let message = complaint(format!("cases:\n  - {{id: a, prompt: Go.}}\n  - {case}\n"));
        assert_contains(&message, "spec.yaml:3");
        assert_contains(&message, named);
    }
}

#[test]
fn one_invalid_suite_keeps_every_suite_from_starting() {
    let project = Project::new();
    project.write("good.yaml", CASES).write("bad.yaml", "cases: [{id: a}]");
    assert_contains(
        &project.proofmark(&["run", "good.yaml", "bad.yaml"]).exits(2).stderr,
        "bad.yaml:1",
    );
    assert!(!project.path(".proofmark/runs").exists());
}

#[test]
fn inheritance_merges_mappings_and_replaces_lists() {
    let project = Project::new();
    project.write(
        "harnesses/base.yaml",
        "{inherits: permissive, execution_policy: {allowed_commands: [touch]}, agents: [{id: main, system_prompt: From the base.}]}",
    );
    project.write(
        "harnesses/child.yaml",
        "{name: child, extends: base.yaml, execution_policy: {allowed_commands: [mkdir]}}",
    );
    let run = project.run(
        "
        harness: harnesses/child.yaml
        cases:
          - id: a
            prompt: Go.
            script: [shell: touch by-base, shell: mkdir by-child, say: Done.]
            checks: [request_contains: From the base.]
        ",
    );
    let trial = run.exits(0).only().is("pass");
    assert_eq!(trial.summary["harness"], "child");
    assert_eq!(trial.changes(), ["added by-child"]);
}

#[test]
fn inheritance_has_no_cycles_and_at_most_16_files() {
    let project = Project::new();
    project.write("a.yaml", "inherits: b.yaml").write("b.yaml", "inherits: ./a.yaml");
    assert_contains(&project.proofmark(&["validate", "a.yaml"]).exits(2).stderr, "cycle");
    project.write("0.yaml", "{name: root, flavor: coding}");
    for depth in 1..=16 {
        project.write(&format!("{depth}.yaml"), format!("inherits: {}.yaml", depth - 1));
    }
    project.proofmark(&["validate", "15.yaml"]).exits(0);
    assert_contains(&project.proofmark(&["validate", "16.yaml"]).exits(2).stderr, "limit of 16");
}

#[test]
fn size_nesting_and_aliases_have_stated_limits() {
    assert_contains(&complaint(format!("{CASES}#{}", "x".repeat(33 << 20))), "32 MiB");
    let nested = format!("name: h\nmetadata: {}{}", "{a: ".repeat(200), "}".repeat(200));
    assert_contains(&complaint(nested), "48 levels");
    let mut bomb = "name: h\nmetadata:\n  l0: &l0 [x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        let items = vec![format!("*l{}", level - 1); 9].join(", ");
        bomb.push_str(&format!("  l{level}: &l{level} [{items}]\n"));
    }
    assert_contains(&complaint(bomb), "aliases");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let suite = "cases:\n  - id: a\n    prompt: Go.\n    script:\n      - say: |\n          one\n          two\n";
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(Project::new().run(windows(suite)).exits(0).only().output(), "one\ntwo\n");
    assert_contains(&complaint(windows(&format!("{suite}repeets: 2\n"))), "spec.yaml:8");
}

#[test]
fn the_runtime_comes_from_the_first_place_that_names_one() {
    // Only `builtin` is installed, so each other shows only as the name on an unsupported trial.
    let chosen = |project: &Project, head: &str, options: &[&str]| {
        let run = project.run_with(format!("{head}\n{CASES}"), options);
        let runtime = run.only().summary["runtime"].clone();
        run.exits(if runtime == "builtin" { 0 } else { 3 });
        runtime
    };
    let harness = "harness: {inherits: permissive, runtime: {backend: opencode}}";
    let listed = format!("{harness}\nruntimes: [grok]");
    assert_eq!(chosen(&Project::new(), "", &[]), "builtin");
    let project = Project::new().env("PROOFMARK_RUNTIME", "gemini");
    assert_eq!(chosen(&project, "", &[]), "gemini");
    project.write("proofmark.yaml", "runtime: qwen");
    assert_eq!(chosen(&project, "", &[]), "qwen");
    assert_eq!(chosen(&project, harness, &[]), "opencode");
    assert_eq!(chosen(&project, &listed, &[]), "grok");
    assert_eq!(chosen(&project, &listed, &["--runtime", "builtin"]), "builtin");
}

#[test]
fn the_model_comes_from_the_first_place_that_names_one() {
    let on_wire = |head: &str, options: &[&str]| {
        let run = Project::new().run_with(format!("{head}\n{CASES}"), options);
        run.exits(0).only().text("model.requested", "model")
    };
    let primary = "harness: {inherits: permissive, model_policy: {primary: scripted/primary}}";
    let listed = format!("{primary}\nmodels: [scripted/listed]");
    let entry = format!("{listed}\nruntimes: [{{name: builtin, model: scripted/entry}}]");
    assert_eq!(on_wire("", &[]), "scripted");
    assert_eq!(on_wire(primary, &[]), "primary");
    assert_eq!(on_wire(&listed, &[]), "listed");
    assert_eq!(on_wire(&entry, &[]), "entry");
    assert_eq!(on_wire(&entry, &["--model", "scripted/flag"]), "flag");
}

#[test]
fn every_axis_is_crossed_and_trial_ids_are_unique_and_stable() {
    let case = |id: &str| json!({"id": id, "prompt": "Go.", "script": [{"say": "Hi."}]});
    let suite = json!({
        "runtimes": ["builtin", agent("behaves")],
        "models": ["scripted/a", "scripted/b"],
        "repeats": 2,
        "exclude": [{"runtime": "behaves", "case": "slow-*"}],
        "cases": [case("../quick"), case("slow-one")],
    });
    let ids = || -> Vec<String> {
        let trials = Project::new().run(&suite).exits(0).trials();
        trials.iter().map(|trial| trial.summary["id"].to_string()).collect()
    };
    let first = ids();
    assert_eq!(first.iter().collect::<std::collections::HashSet<_>>().len(), 12);
    assert_eq!(first, ids());
}

#[test]
fn a_name_that_begins_several_is_shown_them_all() {
    let said = complaint("runtimes: [claude]\ncases: [{id: a, prompt: Go.}]");
    assert_contains(&said, "`claude-code` or `claude-agent-sdk` or `claude-acp`");
}
