//! Checks, templates, selection and exit codes.

use serde_json::json;

use crate::support::{Project, Provider, Response, Wire, agent, assert_contains};

#[test]
fn each_check_passes_on_the_right_value_and_fails_on_a_wrong_one() {
    let pairs = [
        ("output_contains", json!("All done"), json!("all done")),
        (
            "file_contains",
            json!({"path": "a.txt", "text": "apple"}),
            json!({"path": "a.txt", "text": "pear"}),
        ),
        (
            "file_contains",
            json!({"path": "./a.txt", "text": "app"}),
            json!({"path": "b.txt", "text": "apple"}),
        ),
        ("file_exists", json!("a.txt"), json!("b.txt")),
        ("file_absent", json!("b.txt"), json!("a.txt")),
        ("command", json!("test -s a.txt"), json!("test -s b.txt")),
        ("command", json!(["sh", "-c", "test -s a.txt"]), json!(["sh", "-c", "exit 7"])),
        ("request_contains", json!("Make a file"), json!("Make a cake")),
        ("not", json!({"file_exists": "b.txt"}), json!({"file_exists": "a.txt"})),
    ];
    let mut cases = Vec::new();
    for (index, (key, right, wrong)) in pairs.iter().enumerate() {
        for (name, value) in [("right", right), ("wrong", wrong)] {
            cases.push(json!({
                "id": format!("{name}-{index}"),
                "prompt": "Make a file.",
                "script": [{"write": {"path": "a.txt", "content": "apple"}}, {"say": "All done."}],
                "checks": [{"file_absent": "core"}, {*key: value}],
            }));
        }
    }
    let run = Project::new().run(json!({"cases": cases})).exits(1);
    for (index, (key, ..)) in pairs.iter().enumerate() {
        run.case(&format!("right-{index}")).is("pass");
        let wrong = run.case(&format!("wrong-{index}")).is("fail").because(key);
        assert_eq!(wrong.values("check.finished", "status"), ["pass", "fail"]);
    }
}

#[test]
fn a_failed_command_shows_its_output() {
    let run = Project::new().run(
        "cases: [{id: a, prompt: Go., script: [say: Hi.], checks: [command: 'echo 4$((1+1)) >&2; exit 1']}]",
    );
    run.exits(1).only().is("fail").because("42");
}

#[test]
fn a_checker_that_cannot_start_is_an_error_even_when_negated() {
    let run = Project::new().run(
        "
        cases:
          - {id: list, prompt: Go., script: [say: Hi.], checks: [command: [no-such-checker]]}
          - {id: string, prompt: Go., script: [say: Hi.], checks: [command: no-such-checker -q]}
          - {id: negated, prompt: Go., script: [say: Hi.], checks: [not: {command: [no-such-checker]}]}
        ",
    );
    let run = run.exits(3);
    for case in ["list", "string", "negated"] {
        run.case(case).is("error").because("no-such-checker");
    }
}

#[test]
fn a_checker_is_found_beside_its_suite_and_gets_none_of_the_agents_home() {
    let project = Project::new().env("UNNAMED", "withheld");
    project
        .write("suites/check.sh", r#"test -f made && test ! -e ~/.profile && test -z "$UNNAMED""#);
    project.write(
        "suites/suite.yaml",
        "
        cases:
          - id: a
            prompt: Go.
            script: [shell: touch ~/.profile && touch made, say: Hi.]
            checks: [command: [sh, ./check.sh]]
        ",
    );
    project.proofmark(&["run", "suites/suite.yaml"]).exits(0).only().is("pass");
}

#[test]
fn a_case_with_no_checks_needs_an_answer_or_a_tool_call() {
    let run = Project::new().run(
        "
        cases:
          - {id: answer, prompt: Go., script: [say: Hi.]}
          - {id: call, prompt: Go., script: [shell: 'true', say: '']}
          - {id: empty, prompt: Go., script: [say: '']}
          - {id: blank, prompt: Go., script: [say: '  ']}
        ",
    );
    let run = run.exits(1);
    run.case("answer").is("pass");
    run.case("call").is("pass");
    run.case("empty").is("fail").because("no answer");
    run.case("blank").is("fail").because("no answer");
}

#[test]
fn filled_in_values_stay_text() {
    let project = Project::new();
    let touch = format!("touch {}", project.path("marker").display());
    let values = [
        format!("$({touch})"),
        format!("`{touch}`"),
        format!("'; {touch}; '"),
        format!("\"; {touch}; \""),
        "{{ x }} {# {% if".into(),
        "two  spaces\n* <b> \\n".into(),
    ];
    let case = |(index, value): (usize, &String)| {
        json!({
            "id": "case-{{ index }}",
            "vars": {"index": index, "value": value, "x": "filled twice"},
            "prompt": "{{ value }}",
            "files": {"expected": "{{ value }}"},
            "script": [{"shell": "printf %s {{ value }} > bare"}, {"say": "{{ value }}"}],
            "checks": [
                {"command": r#"test "$(cat expected)" = "$(cat bare)""#},
                {"command": r#"test "$(cat expected)" = {{ value }}"#},
                {"command": r#"test "$(cat expected)" = "{{ value }}""#},
                {"command": r#"test "$(cat expected)" = '{{ value }}'"#},
                {"command": ["sh", "-c", r#"test "$(cat expected)" = "$0""#, "{{ value }}"]},
            ],
        })
    };
    let cases: Vec<_> = values.iter().enumerate().map(case).collect();
    let run = project.run(json!({"cases": cases})).exits(0);
    for (index, value) in values.iter().enumerate() {
        let trial = run.case(&format!("case-{index}")).is("pass");
        assert_eq!(trial.output(), value);
        assert_eq!(&trial.text("turn.started", "prompt"), value);
    }
    assert!(!project.path("marker").exists());
}

#[test]
fn text_is_a_template_only_with_vars_and_a_missing_name_is_an_error() {
    let project = Project::new();
    let plain = project.run("cases: [{id: a, prompt: Go., script: [say: '{{ x }}']}]").exits(0);
    assert_eq!(plain.only().output(), "{{ x }}");
    let missing = project.run("cases: [{id: a, vars: {x: 1}, prompt: 'Go {{ absent }}'}]").exits(2);
    assert_contains(&missing.stderr, "suite.yaml:1");
    assert_contains(&missing.stderr, "absent");
}

#[test]
fn only_a_wrong_answer_is_a_failure() {
    let provider = Provider::start(|request| match request.body.to_string().contains("Busy?") {
        true => Response::error(429, "Slow down"),
        false => Response::text(Wire::Chat, &["Four."]),
    });
    let run = Project::new().run(json!({
        "providers": {"local": {"wire": "chat", "base_url": provider.url}},
        "models": ["local/test-model"],
        "cases": [
            {"id": "limited", "prompt": "Busy?", "checks": [{"output_contains": "Four"}]},
            {"id": "right", "prompt": "2+2?", "checks": [{"output_contains": "Four"}]},
            {"id": "wrong", "prompt": "2+3?", "checks": [{"output_contains": "Five"}]},
            {"id": "checker", "prompt": "2+2?", "checks": [{"command": ["no-such-checker"]}]},
        ],
    }));
    let run = run.exits(3);
    let totals =
        json!({"pass": 1, "fail": 1, "timeout": 0, "error": 2, "unsupported": 0, "cancelled": 0});
    assert_eq!(run.summary["totals"], totals);
    run.case("limited").is("error").because("429");
    assert_contains(&run.stdout, "1 pass, 1 fail, 2 error (of 4)");
}

#[test]
fn the_first_exit_code_that_applies_wins() {
    let project = Project::new();
    project.write(
        "suite.yaml",
        json!({"runtimes": [agent("behaves")], "cases": [
            {"id": "pass", "prompt": "Go."},
            {"id": "fail", "prompt": "Go.", "checks": [{"file_exists": "nothing"}]},
            {"id": "error", "prompt": "Go.", "checks": [{"command": ["no-such-checker"]}]},
            {"id": "unsupported", "turns": [{"prompt": "Go.", "steer": "Left."}]},
        ]}),
    );
    for (cases, allow_unsupported, code) in [
        ("pass", false, 0),
        ("pass fail", false, 1),
        ("pass fail error", true, 3),
        ("pass unsupported", false, 3),
        ("fail unsupported", false, 3),
        ("pass unsupported", true, 0),
        ("fail unsupported", true, 1),
        ("unsupported", true, 3),
    ] {
        let mut arguments = vec!["run", "suite.yaml"];
        arguments.extend(cases.split(' ').flat_map(|case| ["--filter", case]));
        arguments.extend(allow_unsupported.then_some("--allow-unsupported"));
        let run = project.proofmark(&arguments).exits(code);
        let statuses: Vec<_> = run.trials().iter().map(|t| t.summary["status"].clone()).collect();
        assert_eq!(statuses, cases.split(' ').collect::<Vec<_>>());
    }
}

#[test]
fn selecting_nothing_is_exit_2_and_nothing_runs() {
    let project = Project::new();
    let case = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]";
    let filtered = project.run_with(case, &["--filter", "zebra*"]).exits(2);
    assert_contains(&filtered.stderr, "zebra*");
    project.run(format!("{case}\nexclude: [{{case: a}}]")).exits(2);
    project.run("cases: []").exits(2);
    assert!(!project.path(".proofmark/runs").exists());
}

#[test]
fn a_missing_runtime_is_unsupported_with_an_install_hint() {
    let case = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]";
    let run = Project::new().run_with(case, &["--runtime", "builtin,opencode"]).exits(3);
    run.runtime("builtin").is("pass");
    run.runtime("opencode").is("unsupported").because("runtimes install opencode");
}

#[test]
fn one_prompt_puts_only_the_answer_on_stdout() {
    let provider = Provider::saying("Four.");
    let project =
        Project::new().env("OPENAI_BASE_URL", &provider.url).env("OPENAI_API_KEY", "sk-made-up");
    let arguments =
        ["run", "--spec", "no-tool", "--prompt", "2+2?", "--model", "openai/test-model"];
    assert_eq!(project.proofmark(&arguments).exits(0).stdout, "Four.\n");
    assert!(provider.requests()[0].body["tools"].is_null());
}

#[test]
fn a_checker_whose_script_is_missing_is_an_error() {
    let run = Project::new().run(
        "
        cases:
          - {id: plain, prompt: Go., script: [say: Hi.], checks: [command: [sh, ./gone.sh]]}
          - {id: negated, prompt: Go., script: [say: Hi.], checks: [not: {command: [sh, ./gone.sh]}]}
        ",
    );
    let run = run.exits(3);
    run.case("plain").is("error").because("gone.sh");
    run.case("negated").is("error").because("gone.sh");
}

#[test]
fn every_filter_must_match() {
    let case = "cases: [{id: a, prompt: Go., script: [say: Hi.]}]";
    let run = Project::new().run_with(case, &["--filter", "a", "--filter", "misspelt"]);
    assert_contains(&run.exits(2).stderr, "misspelt");
}
