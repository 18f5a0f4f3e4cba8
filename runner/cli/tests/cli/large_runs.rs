//! A run with more trials than its reports hold in memory.

use serde_json::{Value, json};

use crate::support::{Project, assert_contains};

const ROWS: usize = 2200;

#[test]
fn reports_are_the_same_whether_their_trials_were_held_or_put_away() {
    let project = Project::new();
    let rows = (0..ROWS).map(|n| format!("{n},{}\n", if n % 7 == 0 { "no" } else { "yes" }));
    project.write("rows.csv", format!("id,said\n{}", String::from_iter(rows)));
    // The first trial breaks, and so has a second attempt.
    let cases = json!([
        {"id": "broken", "prompt": "Go.", "script": []},
        {"dataset": "rows.csv", "id": "r{{ id }}", "prompt": "Go.", "script": [{"say": "{{ said }}"}], "checks": [{"output_equals": "yes"}]},
    ]);
    let run = project
        .run_with(json!({"harness": "no-tool", "cases": cases}), &["--retries", "1"])
        .exits(3);

    // `show` reads the log without a spool.
    let summary: Value = serde_json::from_str(&run.report("summary.json")).unwrap();
    assert!(summary == project.proofmark(&["show", "latest", "--format", "json"]).stdout_json());
    let failed = ROWS.div_ceil(7);
    assert_eq!(summary["statistics"][0]["totals"]["fail"], failed);
    let (junit, matrix) = (run.report("junit.xml"), run.report("matrix.md"));
    assert_contains(&junit, &format!(r#"tests="{}" errors="1" failures="{failed}""#, ROWS + 1));
    assert_eq!(junit.matches("<testcase ").count(), ROWS + 1);
    assert_contains(&matrix, "| broken | error |\n| r0 | fail |\n| r1 | pass |\n");
    assert_eq!(matrix.matches(" | pass |\n").count(), ROWS - failed);
}
