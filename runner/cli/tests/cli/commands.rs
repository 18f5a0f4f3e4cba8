//! The commands beside `run`.

use serde_json::{Value, json};

use crate::support::{Project, agent, assert_contains, repository};

#[test]
fn the_quickstart_passes_with_real_tool_calls() {
    let run = Project::new().proofmark(&["run", &repository("specs/quickstart.yaml")]).exits(0);
    assert_eq!(
        run.case("write-and-run").is("pass").changes(),
        ["added greet.sh", "added greeting.txt"]
    );
    assert_eq!(run.case("fix-add").is("pass").changes(), ["modified calc.sh"]);
}

#[test]
fn the_repair_suite_passes_on_builtin() {
    let arguments = ["run", &repository("specs/repair.yaml"), "--runtime", "builtin"];
    let trial = Project::new().proofmark(&arguments).exits(0).only().is("pass");
    assert_eq!(trial.values("tool.finished", "ok"), [false, true, true, true, true]);
}

#[test]
fn init_writes_a_suite_that_passes_and_overwrites_nothing() {
    let project = Project::new();
    assert_contains(&project.proofmark(&["run"]).exits(2).stderr, "proofmark init");
    project.proofmark(&["init"]).exits(0);
    project.proofmark(&["run"]).exits(0).only().is("pass");
    project
        .write("proofmark.yaml", "# mine")
        .proofmark(&["init"])
        .exits(2)
        .says("is already there");

    assert_eq!(project.read("proofmark.yaml"), "# mine");
}

#[test]
fn init_fits_its_suite_to_the_project_and_the_task_that_it_offers_runs() {
    let project = Project::new().with_program("make");
    project
        .write("Makefile", "test:\n\ttest -f lib.c\n")
        .write("lib.c", "")
        .write("AGENTS.md", "Use tabs in every file.");
    project
        .proofmark(&["init"])
        .exits(0)
        .says("found: tests by `make test`; AGENTS.md")
        .says("next: proofmark run");
    let trial = project.proofmark(&["run"]).exits(0).only();
    assert_contains(&trial.text("check.finished", "check"), "instructions_loaded");
    let suite =
        project.read("proofmark.yaml").replace("  # - id", "  - id").replace("  #   ", "    ");
    project.write("proofmark.yaml", suite).proofmark(&["run"]).exits(0).case("task").is("pass");

    for (file, text, found) in [
        ("Cargo.toml", "", "found: Rust; tests by `cargo test --offline`\n"),
        (
            "package.json",
            r#"{"scripts": {"test": "jest"}}"#,
            "found: JavaScript; tests by `npm test`\n",
        ),
        ("package.json", "{}", "found: JavaScript\n"),
    ] {
        let project = Project::new();
        project
            .write(&format!("app/{file}"), text)
            .proofmark(&["init", "app"])
            .exits(0)
            .says(found);
        project.proofmark(&["run", "app/proofmark.yaml"]).exits(0);
    }
}

#[test]
fn init_writes_each_preset_as_a_valid_harness() {
    for preset in ["permissive", "coding", "read-only", "no-tool", "deepseek-harness"] {
        let project = Project::new();
        project.proofmark(&["init", "--template", preset]).exits(0);
        assert_contains(&project.proofmark(&["validate", "harness.yaml"]).exits(0).stdout, preset);
    }
    let misspelt = Project::new().proofmark(&["init", "--template", "codin"]).exits(2);
    assert_contains(&misspelt.stderr, "`coding`");
}

fn finding<'a>(diagnosis: &'a Value, field: &str) -> &'a Value {
    let mut findings = diagnosis["findings"].as_array().unwrap().iter();
    findings
        .find(|finding| finding["field"] == field)
        .unwrap_or_else(|| panic!("no {field} in {diagnosis:#}"))
}

#[test]
fn explain_classes_each_field_and_a_refused_one_still_validates() {
    let project = Project::new();
    project.write(
        "harness.yaml",
        "
        name: mixed
        model_policy: {temperature: 0.2, context_window: 8000}
        execution_policy: {blocked_categories: [destructive]}
        recursion: {enabled: true}
        ",
    );
    project.proofmark(&["validate", "harness.yaml"]).exits(0);
    let explained = project.proofmark(&["explain", "harness.yaml", "--format", "json"]).exits(0);
    for (field, class) in [
        ("model_policy.temperature", "honoured"),
        ("model_policy.context_window", "advisory"),
        ("execution_policy.blocked_categories", "warning"),
        ("recursion", "refused"),
    ] {
        assert_eq!(finding(&explained.stdout_json()[0], field)["class"], class, "{field}");
    }
    let run =
        project.run("{harness: harness.yaml, cases: [{id: a, prompt: Go., script: [say: Hi.]}]}");
    run.exits(3).only().is("unsupported").because("recursion");
}

#[test]
fn doctor_gives_the_refusal_that_run_gives() {
    let project = Project::new().bare();
    let run = project.run(json!({
        "harness": "read-only",
        "runtimes": ["builtin", agent("behaves")],
        "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}],
    }));
    let run = run.exits(3);
    let doctor = project
        .proofmark(&["doctor", "suite.yaml", "--format", "json", "--out", "health"])
        .exits(3);
    let diagnoses = doctor.stdout_json();
    assert_eq!([&diagnoses[0]["ready"], &diagnoses[1]["ready"]], [true, false]);
    let refusal = finding(&diagnoses[1], "execution_policy.allow_write");
    run.runtime("builtin").is("pass");
    let refused = run.runtime("behaves").is("unsupported");
    refused.because(refusal["detail"].as_str().unwrap()).because(refusal["fix"].as_str().unwrap());

    assert_eq!(serde_json::from_str::<Value>(&doctor.report("doctor.json")).unwrap(), diagnoses);
    assert_contains(&doctor.report("doctor.md"), "behaves");
    assert_eq!(doctor.report("doctor.xml").matches("<testcase ").count(), 2);
    project.proofmark(&["doctor", "suite.yaml", "--runtime", "builtin"]).exits(0);
}

#[test]
fn doctor_fails_only_over_what_was_asked_for() {
    let project = Project::new();
    project.proofmark(&["doctor"]).exits(0);
    let missing = project.proofmark(&["doctor", "--runtime", "opencode"]).exits(3);
    assert_contains(&missing.stdout, "runtimes install opencode");
    let keyless =
        project.proofmark(&["doctor", "--runtime", "builtin", "--model", "openai/test-model"]);
    assert_contains(&keyless.exits(3).stdout, "OPENAI_API_KEY");
    project.proofmark(&["doctor", "--runtime", "nonesuch"]).exits(2);
}

#[test]
fn a_live_doctor_finds_what_a_static_one_cannot() {
    let project = Project::new();
    project.write(
        "suite.yaml",
        json!({"runtimes": ["builtin", agent("exits-without-result")], "cases": [{"id": "a", "prompt": "Go."}]}),
    );
    project.proofmark(&["doctor", "suite.yaml"]).exits(0);
    let live = project
        .proofmark(&["doctor", "suite.yaml", "--live", "--format", "json"])
        .exits(3)
        .stdout_json();
    assert_eq!([&live[0]["live"], &live[1]["live"]], ["pass", "error"]);
}

#[test]
fn runtimes_list_marks_the_active_one_and_hints_at_the_missing() {
    let project = Project::new().env("PROOFMARK_RUNTIME", "dsh");
    let listed =
        project.proofmark(&["runtimes", "list", "--format", "json"]).exits(0).stdout_json();
    let named = |flag: &str, value: bool| -> Vec<&Value> {
        let rows = listed.as_array().unwrap().iter();
        rows.filter(|row| row[flag] == value).map(|row| &row["name"]).collect()
    };
    assert_eq!(named("active", true), ["deepseek-harness"]);
    assert_eq!(named("installed", true), ["builtin"]);
    assert!(named("verified", false).contains(&&json!("cursor")));
    assert_contains(
        &project.proofmark(&["runtimes", "list"]).exits(0).stdout,
        "runtimes install codex",
    );
}

#[test]
fn schemas_and_completions_are_printed() {
    let project = Project::new();
    for (kind, key) in [("suite", "cases"), ("harness", "execution_policy")] {
        assert!(
            project.proofmark(&["schema", kind]).exits(0).stdout_json()["properties"][key]
                .is_object()
        );
    }
    assert_contains(
        &project.proofmark(&["completions", "bash"]).exits(0).stdout,
        "--allow-unsupported",
    );
}
