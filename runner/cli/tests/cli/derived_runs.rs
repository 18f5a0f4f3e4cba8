//! Resume, rerun, replay, regrade and merge agree with the live run.
//!
//! Each seed makes one suite and its options. `PROOFMARK_TEST_DERIVED_SEEDS` says how many to try.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, wait_until};

const DEFAULT_SEEDS: u64 = 4;
const SECRET: &str = "the-suites-secret";
/// Written in the harness, where only a binding finds it.
const HEADER_SECRET: &str = "the-servers-token";

/// What a run's manifest says of how it chooses, tries and judges trials.
const OPTIONS: [&str; 7] =
    ["harnesses", "models", "repeats", "retries", "fail_fast", "allow_unsupported", "gate"];
const FIGURES: [&str; 8] =
    ["id", "status", "reason", "output", "model", "usage", "model_requests", "tool_calls"];

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize % limit
    }

    fn flip(&mut self) -> bool {
        self.below(2) == 0
    }
}

/// A case of each kind, with the status that it must have.
fn kinds() -> Vec<(&'static str, &'static str, Value)> {
    let (write, done) =
        (json!({"write": {"path": "out", "content": "right"}}), json!({"say": "Done."}));
    let turn = |said: &str| json!({"prompt": "Go.", "script": [{"say": said}], "checks": [{"output_equals": "yes"}]});
    let judge = |verdict: &str| json!([{"judge": {"rubric": "Kind?", "model": "scripted", "script": [{"say": json!({"verdict": verdict, "reason": "So."}).to_string()}]}}]);
    let tests = json!({"test.sh": "test \"$(cat out)\" = right"});
    let graded = json!([{"command": "sh test.sh"}, {"command": ["sh", "./grade.sh"]}]);
    let tells =
        json!([{"shell": "echo $TOKEN > copy; cat copy"}, {"say": format!("It is {SECRET}.")}]);
    vec![
        ("right", "pass", json!({"script": [write, done], "hidden": tests, "checks": graded})),
        ("wrong", "fail", json!({"script": [done], "hidden": tests, "checks": graded})),
        ("cheats", "fail", json!({"script": [write, done], "protected": ["out"]})),
        ("loops", "timeout", json!({"script": vec![&write; 9]})),
        ("breaks", "error", json!({"script": [write, {"fault": {"http": 400}}]})),
        ("talks", "pass", json!({"turns": [turn("yes"), turn("yes")]})),
        ("slips", "fail", json!({"turns": [turn("no"), turn("yes")]})),
        ("tells", "pass", json!({"script": tells, "checks": [{"output_contains": "It is"}]})),
        ("kind", "pass", json!({"script": [done], "checks": judge("pass")})),
        ("rude", "fail", json!({"script": [done], "checks": judge("fail")})),
        (
            "set-up",
            "pass",
            json!({"setup": "echo 1 > made", "script": [{"read": "made"}, done], "checks": [{"changed_only": []}]}),
        ),
        ("unset", "error", json!({"setup": "false", "script": [done]})),
        ("litters", "fail", json!({"script": [{"shell": "touch litter"}, done]})),
    ]
}

/// A live run, and all that is needed to derive others from it.
struct Live {
    seed: u64,
    project: Project,
    options: Vec<&'static str>,
    outcome: Outcome,
    random: Random,
}

impl Live {
    fn of(seed: u64) -> Self {
        let mut random = Random(seed);
        let project = Project::new().env("TOKEN", SECRET);
        // Any four seeds in a row have each pairing of these two.
        let (is_workflow, names_harness) = (seed % 4 >= 2, seed % 2 == 1);
        let headers = json!({"Authorization": format!("Bearer {HEADER_SECRET}")});
        // It lends no tool, so nothing connects to it.
        let unused = json!({"url": Provider::saying("No.").url, "headers": headers, "tools": []});
        let mut harness = json!({
            "name": "strict", "inherits": "permissive",
            "runtime": {"config": {"mcp_servers": {"unused": unused}}},
            "checks": {"enabled": true, "fail_on_error": true, "custom_steps": [{"command": "test ! -e litter"}]},
        });
        if is_workflow {
            harness["workflow"] = json!({"mode": "chain"});
            harness["agents"] = json!([{"id": "plans"}, {"id": "works"}]);
        }
        let (mut cases, mut statuses) = (Vec::new(), Vec::new());
        for (id, status, mut case) in kinds() {
            let is_wanted = ["right", "tells", "litters"].contains(&id) || random.below(3) > 0;
            if !is_wanted || (is_workflow && case.get("turns").is_some()) {
                continue;
            }
            if case.get("turns").is_none() {
                case["prompt"] = "Go.".into();
            }
            if is_workflow {
                let script = case.as_object_mut().unwrap().remove("script");
                case["scripts"] = json!({"plans": [{"say": "A plan."}], "works": script});
            }
            case["id"] = id.into();
            cases.insert(random.below(cases.len() + 1), case);
            statuses.push((id, status));
        }
        let mut suite = json!({
            "secrets": ["TOKEN"], "budget": {"trial": {"requests": 6}},
            "prices": {"scripted": {"input": 3, "output": 15}}, "cases": cases,
        });
        let mut options = Vec::new();
        if names_harness {
            options.extend(["--harness", "strict.yaml"]);
        } else {
            suite["harness"] = "strict.yaml".into();
        }
        project.write("strict.yaml", harness).write("suite.yaml", suite).write("grade.sh", "true");
        for choice in [&["--retries", "1"][..], &["--repeats", "2"], &["--allow-unsupported"]] {
            if random.flip() {
                options.extend(choice);
            }
        }
        let run = |options: &[&str]| project.proofmark(&[&["run", "suite.yaml"], options].concat());
        let gate: &[&str] = match random.below(3) {
            0 => &[],
            1 => &["--min-pass-rate", "0.1", "--max-error-rate", "0.9"],
            _ => {
                project.write("base.json", run(&options).report("summary.json"));
                &["--baseline", "base.json", "--max-error-rate", "0.9"]
            }
        };
        options.extend(gate);
        let outcome = run(&options);
        for trial in outcome.trials() {
            let (_, status) = statuses.iter().find(|(id, _)| trial.summary["case"] == *id).unwrap();
            trial.is(status);
        }
        Self { seed, project, options, outcome, random }
    }

    fn id(&self) -> &str {
        self.outcome.summary["run"].as_str().unwrap()
    }

    /// Compares the trials that `wanted` accepts, and the options.
    #[track_caller]
    fn has_trials_of(&self, how: &str, derived: &Outcome, wanted: impl Fn(&Value) -> bool) {
        let place = format!("{how} of seed {} with {:?}", self.seed, self.options);
        assert!(derived.summary.is_object(), "{place}: {}", derived.stderr);
        let figures = |trial: &Value| {
            // A replay serves no failed reply, and words the lack of one in its own way.
            let is_reworded = how == "replay" && trial["status"] == "error";
            let keys = FIGURES.iter().filter(|key| !(is_reworded && **key == "reason"));
            let mut figures =
                Value::from_iter(keys.map(|key| (*key, trial.get(key).expect(key).clone())));
            // The last digits of a cost depend on the order in which it was added up.
            let cost = &mut figures["usage"]["cost_usd"];
            *cost = json!(cost.as_f64().map(|dollars| format!("{dollars:.12}")));
            figures
        };
        let trials = |outcome: &Outcome| outcome.summary["trials"].as_array().unwrap().clone();
        let (mut expected, found) = (trials(&self.outcome), trials(derived));
        expected.retain(wanted);
        assert_eq!(found.len(), expected.len(), "{place}");
        for (found, expected) in found.iter().zip(&expected) {
            // An attempt that had failed before the kill is not made again, so its figures end there.
            if found["reason"].as_str().is_some_and(|reason| reason.contains("the run was killed"))
            {
                assert_eq!(found["status"], expected["status"], "{place}");
            } else {
                assert_eq!(figures(found), figures(expected), "{place}");
            }
        }
        for key in OPTIONS {
            assert_eq!(option(derived, key), option(&self.outcome, key), "`{key}` in {place}");
        }
        [SECRET, HEADER_SECRET].iter().for_each(|secret| derived.assert_nowhere(secret));
    }

    #[track_caller]
    fn equals(&self, how: &str, derived: &Outcome) {
        self.has_trials_of(how, derived, |_| true);
        let whole = |outcome: &Outcome| {
            json!([outcome.code, outcome.summary["totals"], outcome.summary["gate"]["verdict"]])
        };
        assert_eq!(whole(derived), whole(&self.outcome), "{how} of seed {}", self.seed);
    }
}

/// One option of a run. A baseline stands by its run's id, since a rerun marks what it leaves out.
fn option(outcome: &Outcome, key: &str) -> Value {
    let mut options = outcome.events()[0]["data"]["options"].take();
    if let Some(stored) = options.as_str() {
        options = serde_json::from_str(stored).unwrap();
    }
    if let Some(baseline) = options.pointer_mut("/gate/baseline") {
        *baseline = baseline["run"].clone();
    }
    options.get(key).expect(key).clone()
}

#[allow(clippy::disallowed_methods, reason = "this widens the test, and is not the product's")]
fn each_live_run() -> impl Iterator<Item = Live> {
    let seeds = std::env::var("PROOFMARK_TEST_DERIVED_SEEDS").map(|count| count.parse().unwrap());
    (0..seeds.unwrap_or(DEFAULT_SEEDS)).map(Live::of)
}

#[test]
fn a_run_that_is_cut_at_any_byte_or_killed_resumes_to_the_live_run() {
    for mut live in each_live_run() {
        let log = live.outcome.run_directory().join("events.jsonl");
        let whole = fs::read_to_string(&log).unwrap();
        let (first, last) = (whole.find('\n').unwrap() + 1, whole.trim_end().rfind('\n').unwrap());
        let length = first + live.random.below(last - first);
        fs::write(&log, &whole.as_bytes()[..length]).unwrap();
        fs::remove_file(log.with_file_name("seal.json")).unwrap();
        live.equals("resume", &live.project.proofmark(&["run", "--resume", live.id()]));

        let run = [&["run", "suite.yaml", "--store", "killed"], &live.options[..]].concat();
        let running = live.project.start(&run);
        wait_until("the log is long enough", || {
            let mut runs = fs::read_dir(live.project.path("killed/runs")).into_iter().flatten();
            runs.any(|run| {
                let log = fs::metadata(run.unwrap().path().join("events.jsonl"));
                log.is_ok_and(|log| log.len() > length as u64 / 2)
            })
        });
        drop(running);
        let resumed = live.project.proofmark(&["run", "--resume", "latest", "--store", "killed"]);
        live.equals("resume after a kill", &resumed);
    }
}

#[test]
fn a_replay_and_a_rerun_give_the_live_run() {
    for live in each_live_run() {
        live.equals("replay", &live.project.proofmark(&["run", "--replay", live.id()]));
        let rerun = live.project.proofmark(&["run", "--rerun-failed", live.id()]);
        live.has_trials_of("rerun", &rerun, |trial| trial["status"] != "pass");
    }
}

#[test]
fn a_regrade_gives_the_live_run() {
    for live in each_live_run() {
        live.equals("regrade", &live.project.proofmark(&["regrade", live.id(), "suite.yaml"]));
    }
}

#[test]
fn merged_shards_give_the_live_run() {
    for mut live in each_live_run() {
        let count = 2 + live.random.below(2);
        let shards = Vec::from_iter((1..=count).map(|index| {
            let place = format!("{index}/{count}");
            let run = [&["run", "suite.yaml", "--shard", &place], &live.options[..]].concat();
            live.project.proofmark(&run).summary["run"].as_str().unwrap().to_owned()
        }));
        let merge = Vec::from_iter(["merge"].into_iter().chain(shards.iter().map(String::as_str)));
        live.equals("merge", &live.project.proofmark(&merge));
    }
}

#[test]
fn no_retries_can_be_asked_for_where_the_earlier_run_had_some() {
    let project = Project::new();
    let broken = json!({"cases": [{"id": "a", "prompt": "Go.", "setup": "exit 1", "script": [{"say": "Hi."}]}]});
    let attempts = |outcome: Outcome| outcome.exits(3).only().data("trial.finished").len();
    assert_eq!(attempts(project.run_with(broken, &["--retries", "2"])), 3);
    assert_eq!(attempts(project.proofmark(&["run", "--rerun-failed", "latest"])), 3);
    let none = ["run", "--rerun-failed", "latest", "--retries", "0"];
    assert_eq!(attempts(project.proofmark(&none)), 1);
}
