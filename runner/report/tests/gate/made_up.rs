//! Results written in a few characters.

use proofmark_evidence::{Digest, GateSettings, GateTerms, Status, Totals};
use proofmark_report::gate::{Gate, Results};
use serde_json::{Value, json};

pub const SCRIPT: &str = "scripted";
pub const REAL: &str = "real/m";

/// The summary of the run `id`, from words such as `a:+-` and `other/b@codex=row:!`.
///
/// A word is `[SUITE/]CASE[@RUNTIME][=ROW]:MARKS`, with a mark for each repeat: `+` passes, `-`
/// fails, `v` fails by a violation, `t` times out, `!` is an error, `u` is unsupported, and `c` is
/// cancelled. `N*` before a word stands for that many such cases.
pub fn summary(id: &str, model: &str, words: &str) -> Value {
    let mut trials = Vec::new();
    for word in words.split_whitespace() {
        let (count, word) = word.split_once('*').unwrap_or(("", word));
        let (word, marks) = word.split_once(':').unwrap();
        let (word, row) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
        let (word, runtime) = word.split_once('@').unwrap_or((word, "builtin"));
        let (suite, case) = word.split_once('/').unwrap_or(("s", word));
        let cases: Vec<String> = match count.parse::<usize>() {
            Ok(count) => (0..count).map(|number| format!("{case}{number}")).collect(),
            Err(_) => vec![case.into()],
        };
        for case in cases {
            trials.extend(marks.chars().zip(1..).map(|(mark, repeat)| {
                json!({
                    "id": format!("{case}/{runtime}#{repeat}"), "suite": suite, "case": case,
                    "row_key": row.map(|row| Digest::of(row.as_bytes())),
                    "harness": "h", "runtime": runtime, "model": model, "repeat": repeat,
                    "status": status(mark), "violated": mark == 'v',
                })
            }));
        }
    }
    let statuses = trials.iter().map(|trial| Status::from_word(trial["status"].as_str().unwrap()));
    let totals: Totals = statuses.flatten().collect();
    json!({"format": 1, "run": id, "sealed": true, "totals": totals, "trials": trials})
}

fn status(mark: char) -> Status {
    match mark {
        '+' => Status::Pass,
        '-' | 'v' => Status::Fail,
        't' => Status::Timeout,
        '!' => Status::Error,
        'u' => Status::Unsupported,
        'c' => Status::Cancelled,
        other => panic!("{other} is no mark"),
    }
}

pub fn read(summary: &Value) -> Results {
    Results::of_summary(summary.to_string().as_bytes()).unwrap()
}

pub fn old(model: &str, words: &str) -> Results {
    read(&summary("old", model, words))
}

pub fn new(model: &str, words: &str) -> Results {
    read(&summary("new", model, words))
}

/// A sampled run that planned this many repeats, and could add rounds against the run `old`.
pub fn with_rounds(planned: u32, max: u32, words: &str) -> Results {
    let mut summary = summary("new", REAL, words);
    summary["gate"] = json!({"rounds": {"baseline": "old", "max": max, "planned": {"s": planned}}});
    read(&summary)
}

/// The default terms, with no baseline.
pub fn no_limits() -> GateTerms {
    let settings = GateSettings {
        level: 0.05,
        min_pass_rate: None,
        max_error_rate: None,
        max_cost_increase: None,
        allow_removed: false,
        allow_unsupported: false,
        fail_inconclusive: false,
    };
    GateTerms {
        settings,
        baseline: None,
        live: false,
        max_rounds: None,
        planned_repeats: Default::default(),
    }
}

pub fn against(baseline: Results) -> GateTerms {
    GateTerms { baseline: Some(baseline.into_baseline()), ..no_limits() }
}

/// Each change as `regressed a`, with a `!` after one that fails the gate.
pub fn changes(gate: &Gate) -> Vec<String> {
    let changes = gate.comparison.as_ref().unwrap().changes.iter();
    changes
        .map(|case| format!("{} {}{}", case.change, case.case, ["", "!"][case.fails_gate as usize]))
        .collect()
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-9, "{actual} is not {expected}");
}
