//! `report.html`, in Chromium.

use serde_json::json;

use crate::{project, python};

const MARKUP: &str =
    "</script><img src=http://example.com/x onerror=\"document.title='run'\"><!-- <b>bold</b>";

#[test]
fn the_report_filters_and_opens_trials_and_shows_markup_as_text() {
    let project = project();
    let suite = |answer: &str| {
        let case = |id: &str, answer: &str| {
            json!({
                "id": id, "prompt": "Fix it.", "files": {"a.txt": "old line\n"},
                "script": [{"write": {"path": "a.txt", "content": "new line\n"}}, {"say": answer}], "checks": [{"output_equals": "yes"}],
            })
        };
        json!({"models": ["scripted/one", "scripted/two"], "prices": {"scripted/*": {"input": 3, "output": 15}},
            "cases": [case("steady", "yes"), case("<i>worse</i> & #1", answer), case("other", "yes")]})
    };
    project.run(suite("yes")).exits(0);
    project.run_with(suite(MARKUP), &["--baseline", "latest"]).exits(1);
    assert_eq!(python(&project, "browser.py", &["run", MARKUP]), json!([]));
}

#[test]
fn a_probe_run_shows_its_matrix_and_a_large_run_its_first_rows() {
    let project = project();
    project.proofmark(&["probe", "--runtime", "builtin", "--filter", "read-only*"]).exits(0);
    assert_eq!(python(&project, "browser.py", &["probes"]), json!([]));
    let rows: String = (0..10_000).map(|row| format!("row-{row}\n")).collect();
    let suite = json!({"harness": "no-tool", "cases": [{"dataset": "rows.csv", "id": "{{ id }}", "prompt": "Go.", "script": [{"say": "word ".repeat(400)}]}]});
    project.write("rows.csv", format!("id\n{rows}")).run_with(suite, &["--jobs", "16"]).exits(0);
    assert_eq!(python(&project, "browser.py", &["large"]), json!([]));
}
