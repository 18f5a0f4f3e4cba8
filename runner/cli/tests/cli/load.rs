//! Small versions of the cases in `bench/load.py`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, agent};

fn log_bytes(project: &Project, suite: Value) -> u64 {
    let run = project.run(suite).exits(0).run_directory();
    let files = std::fs::read_dir(run.join("blobs")).unwrap().map(|entry| entry.unwrap().path());
    files.chain([run.join("events.jsonl")]).map(|path| path.metadata().unwrap().len()).sum()
}

#[test]
fn a_conversations_evidence_grows_with_its_length_and_no_faster() {
    let turn =
        json!({"prompt": "Go on. ".repeat(150), "script": [{"say": "And so. ".repeat(150)}]});
    let [short, long] = [5, 50].map(|turns| {
        log_bytes(&Project::new(), json!({"cases": [{"id": "a", "turns": vec![&turn; turns]}]}))
    });
    assert!(long < 11 * short, "{short} and {long}");
}

#[test]
fn a_large_workspace_is_stored_once_and_its_one_change_is_found() {
    let project = Project::new();
    for n in 0..500 {
        project.write(&format!("tree/{}/{n}", n / 50), format!("{n}\n").repeat(200));
    }
    let suite = |repeats: u32| {
        json!({"repeats": repeats, "cases": [{
            "id": "a", "prompt": "Go.", "workspace": "tree", "script": [{"shell": "echo more >> 9/499"}, {"say": "Done."}],
            "checks": [{"changed": ["9/499"]}, {"changed_only": ["9/499"]}],
        }]})
    };
    assert!(log_bytes(&project, suite(4)) < log_bytes(&project, suite(1)) * 5 / 4);
}

#[test]
fn under_a_low_limit_on_open_files_the_runner_paces_itself() {
    let project = Project::new();
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]});
    project.write(
        "suite.yaml",
        json!({"runtimes": [agent("behaves")], "repeats": 48, "cases": [case]}),
    );
    let arguments = ["run", "suite.yaml", "--jobs", "48"];
    project
        .proofmark_under("ulimit -n 128 && exec", &arguments)
        .exits(0)
        .says("limit on open files");
}

#[test]
fn a_flood_of_output_is_cut_and_the_other_trials_finish() {
    let flooding = |name: &str, script: &str| json!({"name": name, "backend": "acp", "config": {"command": ["sh", "-c", script]}});
    let runtimes =
        json!([flooding("out", "yes noise"), flooding("err", "yes noise >&2"), "builtin"]);
    let suite = json!({"timeout": "3s", "runtimes": runtimes, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}]});
    let outcome = Project::new().with_program("yes").run_with(suite, &["--jobs", "3"]).exits(3);
    assert_eq!(outcome.column("status"), ["error", "error", "pass"]);
    assert!(outcome.run_directory().join("events.jsonl").metadata().unwrap().len() < 16 << 20);
}

#[test]
fn a_reply_or_a_row_or_a_template_past_its_limit_is_refused() {
    let provider =
        Provider::start(|_| Response { body: ":".repeat(65 << 20), ..Response::events([]) });
    let project = Project::new();
    project
        .run(provider.suite(json!([{"id": "a", "prompt": "Go."}])))
        .exits(3)
        .says("limit of 64 MiB");
    project.write("wide.csv", format!("n\n{}", "x".repeat(33 << 20)));
    project
        .run(json!({"cases": [{"dataset": "wide.csv", "prompt": "{{ n }}"}]}))
        .exits(2)
        .says("wide.csv:2")
        .says("limit of 32 MiB");
    for (prompt, limit) in
        [("{{ x }}".repeat(65), "limit of 64 MiB"), ("{{ x * 99 }}".into(), "limit of 10000 steps")]
    {
        let case = json!({"id": "a", "vars": {"x": "x".repeat(1 << 20)}, "prompt": prompt});
        project.run(json!({"cases": [case]})).exits(2).says(limit);
    }
}

#[test]
fn a_provider_that_drips_without_end_costs_only_its_own_trial() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        stream.read_exact(&mut [0; 4])?;
        stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")?;
        let piece = json!({"choices": [{"delta": {"content": "x"}}]});
        (0..).try_for_each(|_: u64| {
            std::thread::sleep(Duration::from_millis(50));
            write!(stream, "data: {piece}\n\n")
        })
    });
    let outcome = Project::new().run(json!({
        "timeout": "3s",
        "providers": {"local": {"wire": "chat", "base_url": address}},
        "models": ["local/m", "scripted"],
        "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}],
    }));
    assert_eq!(outcome.exits(1).column("status"), ["timeout", "pass"]);
}

#[test]
fn many_trials_with_large_outputs_keep_each_line_and_report_small() {
    let project = Project::new();
    project.write("rows.csv", (0..300).fold("n".to_owned(), |rows, n| format!("{rows}\n{n}")));
    let script = json!([{"say": "{{ n }}{{ ' word' * (40000 if n|int < 20 else 1) }}."}]);
    let case = json!({"dataset": "rows.csv", "prompt": "Go.", "script": script, "checks": [{"output_matches": "^{{ n }} .*[.]$"}]});
    let outcome = project.run_with(json!({"cases": [case]}), &["--jobs", "16"]).exits(0);
    assert_eq!(outcome.column("status"), ["pass"; 300]);
    let log = std::fs::read_to_string(outcome.run_directory().join("events.jsonl")).unwrap();
    assert!(log.lines().all(|line| line.len() < 16 << 10));
    for report in ["summary.json", "junit.xml", "report.html"] {
        assert!(outcome.report(report).len() < 1 << 20, "{report}");
    }
}
