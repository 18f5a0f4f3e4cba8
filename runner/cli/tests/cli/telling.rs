//! What the terminal leads with, and what a trace or a trajectory says.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, Wire, assert_contains, assert_lacks};

fn saying(answer: &str) -> Value {
    let case = |id, answer| json!({"id": id, "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_equals": "yes"}]});
    json!({"name": "s", "repeats": 3, "cases": [case("known", "never"), case("new case", answer)]})
}

#[test]
fn the_answer_comes_first_and_each_failure_once_with_the_command_that_shows_it() {
    let project = Project::new();
    let plain = project.run(saying("yes")).exits(1).stdout;
    assert!(plain.starts_with("3 of 6 trials did not pass\n"), "{plain}");
    assert!(["interval", "p90"].iter().all(|word| !plain.contains(word)), "{plain}");

    let said = project.run_with(saying("no"), &["--baseline", "latest"]).exits(1).stdout;
    assert!(
        said.starts_with("Gate: failed\n") && said.matches(r#"got "no""#).count() == 1,
        "{said}"
    );
    assert_contains(&said, "and 2 trials like it");
    let command =
        said.lines().find_map(|line| line.split_once("to look closer: proofmark ")).unwrap().1;
    project.proofmark_under(&format!(r#"exec "$1" {command} #"#), &[]).exits(0).says("s/new case/");
}

#[test]
fn an_agents_text_is_no_colour_link_markup_or_control() {
    let project = Project::new();
    let check = json!({"command": r"printf '\033[31mred\033[0m <img> https://a.test'; exit 1"});
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "\u{9b}2J \u{202e}"}], "checks": [check]});
    project
        .run(json!({"cases": [case]}).to_string().replace('\u{9b}', r"\u009b"))
        .exits(1)
        .says("exit 1: red <img>");
    let shown = |format| project.proofmark(&["show", "latest", "--format", format]).exits(0);
    for text in [shown("markdown").stdout, project.read(".proofmark/reports/matrix.md")] {
        assert!(!text.contains("<img") && !text.contains("https://"), "{text}");
    }
    assert!(shown("json").stdout.is_ascii());
    assert_eq!(shown("json").stdout_json()["trials"][0]["output"], "\u{9b}2J \u{202e}");
}

#[test]
fn calls_that_share_an_id_each_have_their_own_result() {
    let provider = Provider::start(|request| match request.index {
        index @ (0 | 1) => {
            Response::call("shell", json!({"command": format!("echo $((40 + {index}))")}))
        }
        _ => Response::text(Wire::Chat, &["Done."]),
    });
    let project = Project::new();
    project.run(provider.suite(json!([{"id": "a", "prompt": "Go."}]))).exits(0);
    project.proofmark(&["export", "latest", "--format", "atif", "--out", "out"]).exits(0);
    let trajectory: Value =
        serde_json::from_str(&project.read("out/atif/000000.trajectory.json")).unwrap();
    for (step, result) in [(1, "40"), (2, "41")] {
        assert_contains(&trajectory["steps"][step]["observation"].to_string(), result);
    }
}

#[test]
fn traces_go_where_the_variables_say_and_only_a_receipt_counts() {
    let collector = Provider::start(|request| match (&*request.target, request.index) {
        (_, 0) => Response::error(503, "busy").with_header("Retry-After", "0"),
        ("/login/v1/traces", _) => Response::error(302, "").with_header("Location", "/"),
        ("/bad/v1/traces", _) => Response::error(400, "no such tenant"),
        _ => Response::json(200, json!({})),
    });
    let project = Project::new()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}?k=1", collector.url))
        .env("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-team=a");
    project.run(saying("a private answer")).exits(1);
    let export = |more: &[&str]| {
        project.proofmark(&[&["export", "latest", "--format", "otlp"], more].concat())
    };
    export(&[]).exits(0).says("sent 6 traces");
    let taken = &collector.requests()[1];
    assert_eq!((&*taken.target, &*taken.headers["x-team"]), ("/v1/traces?k=1", "a"));
    assert_lacks(&taken.body.to_string(), "private");
    export(&["--endpoint", &format!("{}/login", collector.url)]).exits(4).says("302");
    export(&["--endpoint", &format!("{}/bad", collector.url)]).exits(4).says("no such tenant");
    export(&["--out", "out"]).exits(0).says("traces.otlp.jsonl");
}

#[test]
fn a_probe_run_says_first_which_runtime_was_not_measured() {
    let probed = Project::new()
        .proofmark(&["probe", "--runtime", "builtin,codex", "--filter", "text"])
        .exits(3);
    for name in ["matrix.md", "report.html"] {
        assert_contains(&probed.report(name), "No probe could be judged on codex");
    }
}

#[test]
fn a_failed_test_is_named_though_much_output_follows_it() {
    let line = "echo 'not ok 1 adds'; i=0; while [ $i -lt 500 ]; do i=$((i + 1)); echo ok $i; done; exit 1";
    let case = json!({"id": "a", "prompt": "Go.", "script": [{"say": "Done."}], "checks": [{"command": line}]});
    Project::new().run(json!({"cases": [case]})).exits(1).only().because("exit 1: not ok 1 adds");
}
