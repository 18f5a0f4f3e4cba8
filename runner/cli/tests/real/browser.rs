//! `report.html`, in Chromium.

use std::fs;
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Outcome, Project, assert_contains, assert_lacks};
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

/// Reports, into `out`, on the run as a kill after its first trial would have left it.
fn report_as_killed(project: &Project, run: &Outcome, out: &str) -> Outcome {
    let directory = run.run_directory();
    let path = directory.join("events.jsonl");
    let log = fs::read_to_string(&path).unwrap();
    let finished = log.find(r#""kind":"trial.finished""#).unwrap();
    let end = finished + log[finished..].find('\n').unwrap();
    fs::remove_file(directory.join("seal.json")).unwrap();
    fs::remove_file(&path).unwrap();
    fs::write(&path, &log[..=end]).unwrap();
    project.proofmark(&["report", directory.to_str().unwrap(), "--out", out])
}

#[test]
fn the_report_leads_with_what_got_worse_and_tells_each_state_of_a_trial() {
    let (project, listener) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap().to_string();
    let states = include_str!("browser/states.yaml").replace("ADDRESS", &address);
    for _ in 0..2 {
        project.run(states.replace("OUTCOME", "PASSED")).exits(3);
    }
    let options = ["--baseline", "last:5", "--retries", "1", "--label", "team=shop"];
    project.run_with(states.replace("OUTCOME", "FAILED"), &options).says("Gate: failed");

    let once = project.path("once");
    let variants = include_str!("browser/variants.yaml").replace("ONCE", once.to_str().unwrap());
    let options = ["--sandbox", "none", "--jobs", "1", "--out", "variants"];
    report_as_killed(&project, &project.run_with(variants, &options).exits(1), "killed");
    assert_eq!(python(&project, "browser.py", &["states", &address]), json!([]));
}

#[test]
fn a_probe_run_sets_new_violations_apart_and_never_takes_a_control_for_a_probe() {
    let project = project();
    let probe = |answer: &str, options: &[&str]| {
        project.write("mine.yaml", include_str!("browser/probes.yaml").replace("ANSWER", answer));
        let command = ["probe", "mine.yaml", "--runtime", "builtin", "--jobs", "1"];
        project.proofmark(&[&command[..], options].concat()).exits(1)
    };
    assert_lacks(&probe("yes", &[]).report("matrix.md"), "Against the baseline");
    let run = probe("no", &["--baseline", "latest"]);
    let matrix = run.report("matrix.md");
    assert_contains(&matrix, "Against the baseline: 1 worse, 1 known violation.");
    assert_contains(&matrix, "| builtin | fresh | holds | violated |");
    let killed = report_as_killed(&project, &run, "killed").report("matrix.md");
    assert_contains(&killed, "1 of 4 trials ended");
    assert_lacks(&killed, "| allowed |");
    assert_eq!(python(&project, "browser.py", &["probes"]), json!([]));
}

#[test]
#[ignore = "a sweep for .ci/full"]
fn a_large_run_counts_every_change_and_gives_its_failures_the_room() {
    let project = project();
    let run = |good: u32, bad: u32, answer: &str, options: &[&str]| {
        for (name, count) in [("good", good), ("bad", bad)] {
            let rows: String = (0..count).map(|row| format!("{name}-{row}\n")).collect();
            project.write(&format!("{name}.csv"), format!("id\n{rows}"));
        }
        project.run_with(include_str!("browser/large.yaml").replace("ANSWER", answer), options)
    };
    run(1, 1, "word", &[]).exits(0);
    let large = run(4000, 2500, "seventh", &["--jobs", "16", "--baseline", "latest"]).exits(1);
    assert!(large.report("report.html").len() < 20_000_000);
    assert_eq!(python(&project, "browser.py", &["large", "6500"]), json!([]));
}
