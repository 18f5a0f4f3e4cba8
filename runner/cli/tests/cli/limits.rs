//! Limits that once did not hold. `bench/limits.py` tries every one, at full size.

use std::io::Write;

use serde_json::json;

use crate::support::{Project, Provider, Response, assert_contains, assert_lacks, sandboxes};

#[test]
fn the_first_check_that_hangs_is_the_last_to_run() {
    let project = Project::new();
    let checks = json!([{"command": "sleep 600"}, {"command": "exit 1"}, {"output_equals": "Hi."}]);
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}], "checks": checks});
    let trial =
        project.run(json!({"timeout": "2s", "cases": [case]})).exits(1).only().is("timeout");
    assert_eq!(trial.values("check.finished", "status"), ["timeout", "timeout", "pass"]);
    assert_contains(&trial.text("check.finished", "actual"), "this one was not run");
}

#[test]
fn a_workflows_agents_count_against_the_limit_on_open_files() {
    let ids = Vec::from_iter((0..8).map(|n| format!("a{n}")));
    let script = |id: &String| {
        (id.clone(), json!([{"shell": format!("sleep 0.3; touch {id}")}, {"say": "ok"}]))
    };
    let harness = json!({
        "inherits": "permissive", "workflow": {"mode": "parallel", "parallelism": 8},
        "agents": Vec::from_iter(ids.iter().map(|id| json!({"id": id}))),
    });
    let case = json!({
        "id": "a", "prompt": "Go.", "scripts": serde_json::Map::from_iter(ids.iter().map(script)),
        "checks": Vec::from_iter(ids.iter().map(|id| json!({"file_exists": id}))),
    });
    let project = Project::new();
    project.write("suite.yaml", json!({"harness": harness, "repeats": 4, "cases": [case]}));
    let arguments = ["run", "suite.yaml", "--jobs", "4"];
    project
        .proofmark_under("ulimit -n 256 && exec", &arguments)
        .exits(0)
        .says("running 2 trials at once");
}

#[test]
fn a_row_of_too_many_values_and_endless_blanks_are_refused() {
    let project = Project::new();
    let suite = |file: &str| json!({"cases": [{"dataset": file, "prompt": "{{ text }}"}]});
    project
        .write("wide.jsonl", format!(r#"{{"text": "a", "more": [{}0]}}"#, "0,".repeat(1_000_000)));
    project.run(suite("wide.jsonl")).exits(2).says("wide.jsonl:1").says("limit of 1000000 values");

    let mut blanks = std::fs::File::create(project.path("blank.csv")).unwrap();
    blanks.write_all(b"text\n").unwrap();
    (0..65).for_each(|_| blanks.write_all(&[b'\n'; 1 << 20]).unwrap());
    project.run(suite("blank.csv")).exits(2).says("no row within the limit of 64 MiB");
}

#[test]
#[ignore = "it sends hundreds of megabytes through an unoptimized build"]
fn a_request_or_a_response_just_past_its_limit_is_an_error() {
    let whole = Response::text(crate::support::Wire::Chat, &["Hi."]);
    let padding = |bytes: usize| format!(":{}\n", " ".repeat(bytes - whole.body.len() - 2));
    for (bytes, status) in [(64 << 20, "pass"), ((64 << 20) + 1, "error")] {
        let body = padding(bytes) + &whole.body;
        let provider =
            Provider::start(move |_| Response { body: body.clone(), ..Response::events([]) });
        Project::new().run(provider.suite(json!([{"id": "a", "prompt": "Go."}]))).only().is(status);
    }
    let project = Project::new();
    project.write("large.png", "x".repeat(20 << 20));
    let turn = json!({"prompt": "Go.", "images": ["large.png", "large.png", "large.png"], "script": [{"say": "Hi."}]});
    project
        .run(json!({"cases": [{"id": "a", "turns": [turn]}]}))
        .only()
        .is("error")
        .because("limit of 64 MiB");
}

#[test]
fn a_folder_of_each_rows_hidden_files_stays_closed_under_a_mount() {
    for sandbox in sandboxes() {
        let project = Project::new().under(sandbox);
        (0..40).for_each(|n| _ = project.write(&format!("tests/{n}/answer"), "canary"));
        project
            .write("open", "shown\n")
            .write("rows.csv", String::from_iter((0..40).map(|n| format!("{n}\n"))));
        let look =
            format!("cd {}; cat open tests/0/answer tests/39/answer", project.path("").display());
        let case = json!({
            "dataset": {"path": "rows.csv", "columns": ["n"]}, "prompt": "Go.", "hidden": "tests/{{ n }}",
            "script": [{"shell": look}, {"say": "Done."}], "checks": [{"file_exists": "answer"}],
        });
        let suite = json!({"mounts": [{"path": project.path("")}], "cases": [case]});
        let trial = project.run_with(suite, &["--filter", "rows-1"]).exits(0).only();
        assert_contains(&trial.text("tool.finished", "output"), "shown");
        assert_lacks(&trial.text("tool.finished", "output"), "canary");
    }
}
