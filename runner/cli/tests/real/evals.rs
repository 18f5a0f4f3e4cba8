//! Trajectories on real agents, Parquet datasets, and HumanEval's suite.

use serde_json::json;

use crate::support::repository;
use crate::{project, python};

#[test]
fn setup_has_the_network_that_a_confined_agent_lacks() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect =
        format!("bash -c ': < /dev/tcp/127.0.0.1/{}'", listener.local_addr().unwrap().port());
    let suite = json!({"harness": "coding", "approvals": "allow", "cases": [
        {"id": "a", "prompt": "Go.", "setup": connect, "script": [{"shell": connect}, {"say": "Done."}]},
    ]});
    let trial = project().run_with(suite, &["--sandbox", "bubblewrap"]).exits(0).only();
    assert_eq!(trial.values("tool.finished", "ok"), [false]);
}

fn trajectory_holds_on(runtimes: &str) {
    let suite = json!({"cases": [{
        "id": "a", "prompt": "Go.", "script": [{"shell": "echo one"}, {"shell": "echo two"}, {"say": "Done."}],
        "checks": [
            {"tool_called": {"tool": "*", "times": 2}},
            {"tool_order": [{"tool": "shell", "arguments": {"command": "echo one"}}, {"tool": "shell", "arguments": {"command": "* two"}}]},
        ],
    }]});
    project().run_with(suite, &["--runtime", runtimes]).exits(0);
}

#[test]
fn one_trajectory_check_holds_on_real_agents() {
    trajectory_holds_on("claude-code,codex,opencode");
}

#[test]
#[ignore = "a sweep for .ci/full"]
fn one_trajectory_check_holds_on_the_other_runtimes() {
    trajectory_holds_on(
        "gemini,qwen,claude-acp,codex-acp,grok,deepseek-harness,openai-agents,pydanticai,adk,deepagents,agent-runtime",
    );
}

#[test]
fn a_parquet_file_that_duckdb_wrote_is_a_dataset() {
    let project = project();
    python(
        &project,
        "readers.py",
        &[
            "execute",
            "COPY (SELECT '007' AS id, 1.1::FLOAT AS n, [1, 2] AS list, 9007199254740993 AS big) TO 'rows.parquet'",
        ],
    );
    let suite = json!({"cases": [{"dataset": "rows.parquet", "prompt": "Go.", "script": [{"say": "{{ id }} {{ n }} {{ list[1] }} {{ big }}"}]}]});
    assert_eq!(project.run(suite).exits(0).only().output(), "007 1.1 2 9007199254740993");
}

#[test]
fn parquets_own_types_are_read_as_people_write_them_at_any_depth() {
    let project = project();
    let read = |value: &str| {
        let copy = format!("COPY (SELECT {value} AS v) TO 'rows.parquet' (COMPRESSION brotli)");
        python(&project, "readers.py", &["execute", &copy]);
        project.run(json!({"cases": [{"dataset": "rows.parquet", "prompt": "Go.", "script": [{"say": "{{ v | tojson }}"}]}]}))
    };
    let id = "550e8400-e29b-41d4-a716-446655440000";
    let nested = format!(
        "{{'ids': ['{id}'::UUID], 'whole': 120::DECIMAL(9, 0), 'hour': '03:04:05.000006'::TIME_NS, \
         'by': MAP {{'{id}'::UUID: [{{'at': '2024-01-02 03:04:05.000006'::TIMESTAMP_NS}}]}}}}"
    );
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(read(&nested).exits(0).only().output()).unwrap(),
        json!({"ids": [id], "whole": "120", "hour": "03:04:05.000006", "by": {id: [{"at": "2024-01-02 03:04:05.000006 +00:00"}]}})
    );
    read("INTERVAL 3 DAY").exits(2).says("the column `v` holds intervals");
    read("'infinity'::TIMESTAMP").exits(2).says("`v` has a value that is out of range");
}

#[test]
fn the_humaneval_suite_passes_only_a_solution_that_finishes_its_tests() {
    let project = project();
    let problem = |body: &str| {
        json!({
            "task_id": body, "prompt": "def double(n):\n    \"\"\"{{ not a template }}\"\"\"\n", "entry_point": "double",
            "canonical_solution": format!("    {body}\n"), "test": "def check(candidate):\n    assert candidate(2) == 4\n",
        })
    };
    let rows = ["return 2 * n", "pass", "raise SystemExit(0)"]
        .map(|body| format!("{}\n", problem(body)))
        .concat();
    let suite = std::fs::read_to_string(repository("specs/humaneval.yaml"))
        .unwrap()
        .replace(".jsonl.gz", ".jsonl");
    assert_eq!(
        project.write("HumanEval.jsonl", rows).run(suite).exits(1).column("status"),
        ["pass", "fail", "fail"]
    );
}
