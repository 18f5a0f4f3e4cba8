//! `history`, pooled baselines, and the names of recent runs.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, Wire, assert_contains, assert_lacks};

fn saying(words: &[&str]) -> Value {
    let case = |(n, word)| json!({"id": format!("c{n}"), "prompt": "Go.", "script": [{"say": word}], "checks": [{"output_equals": "yes"}]});
    json!({"name": "s", "cases": Vec::from_iter(words.iter().enumerate().map(case))})
}

fn history(project: &Project, options: &[&str]) -> Value {
    project.proofmark(&[&["history", "--format", "json"], options].concat()).exits(0).stdout_json()
}

fn strips(history: &Value) -> Vec<String> {
    let line =
        |it: &Value| format!("{} {} {}", it["case"], it["strip"], it["state"]).replace('"', "");
    history["cases"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn over_thirty_nights_three_flakes_and_one_break_are_told_apart() {
    const BREAK: usize = 26;
    let (night, tries) = (Arc::new(AtomicUsize::new(0)), Mutex::new(Vec::new()));
    let tonight = night.clone();
    let provider = Provider::start(move |request| {
        let (case, night) = (request.prompt().to_owned(), tonight.load(Ordering::SeqCst));
        let mut tries = tries.lock();
        tries.push(case.clone());
        let draw = (&case, tries.iter().filter(|own| **own == case).count());
        let is_unlucky = BuildHasherDefault::<DefaultHasher>::default().hash_one(draw) % 10 < 3;
        let fails =
            (["3", "8", "15"].contains(&&*case) && is_unlucky) || (case == "11" && night >= BREAK);
        Response::text(Wire::Chat, &[if fails { "no" } else { "yes" }])
    });
    let case = |n: usize| json!({"id": format!("c{n}"), "prompt": n.to_string(), "checks": [{"output_equals": "yes"}]});
    let (project, suite) = (Project::new(), provider.suite((0..20).map(case).collect()));
    for number in 0..30 {
        night.store(number, Ordering::SeqCst);
        let label = format!("night={number}");
        let gate: &[&str] = if number < 10 { &[] } else { &["--baseline", "last:10"] };
        let outcome = project.run_with(&suite, &[&["--label", &label], gate].concat());
        if number >= 10 {
            let outcome = outcome.exits(i32::from(number >= BREAK));
            let changes =
                outcome.summary["gate"]["comparison"]["changes"].as_array().unwrap().iter();
            let blamed =
                Vec::from_iter(changes.filter(|it| it["fails_gate"] == true).map(|it| &it["case"]));
            assert_eq!(json!(blamed), if number >= BREAK { json!(["c11"]) } else { json!([]) });
        }
    }
    let found = history(&project, &[]);
    let of_state = |state: &str| {
        let cases = found["cases"].as_array().unwrap().iter().filter(|it| it["state"] == state);
        let mut names = Vec::from_iter(cases.map(|it| it["case"].as_str().unwrap()));
        names.sort();
        names
    };
    assert_eq!(
        (of_state("flaky"), of_state("failing"), of_state("steady").len()),
        (vec!["c15", "c3", "c8"], vec!["c11"], 16)
    );
    assert_eq!(found["cases"][0]["failing_since"]["labels"]["night"], BREAK.to_string());
    assert_eq!(
        strips(&history(&project, &["--case", "c11", "--last", "6"])),
        ["c11 ..FFFF failing"]
    );
    project.proofmark(&["compare", "last:10", "label:night=26"]).exits(1);
    project.proofmark(&["compare", "last:10", "label:night=25"]).exits(0);
}

#[test]
fn a_pool_of_scripted_runs_is_exact_and_a_fixed_case_is_steady_again() {
    let project = Project::new();
    for first in ["no", "no", "yes", "yes"] {
        project.run(saying(&[first, "yes"]));
    }
    for _ in 0..2 {
        let red = project.run_with(saying(&["no", "yes"]), &["--baseline", "last:10"]).exits(1);
        assert_eq!(red.says("and 3 runs before it").column("status"), ["fail", "pass"]);
    }
    project.run_with(saying(&["yes"]), &["--baseline", "last:10"]).exits(1).says("--allow-removed");
    // A newer run of some cases, or of another suite, takes nothing from the pool.
    project.run_with(saying(&["yes", "yes"]), &["--filter", "c0"]).exits(0);
    project.run(json!({"name": "other", "cases": saying(&["yes"])["cases"]})).exits(0);
    project
        .run_with(saying(&["yes", "no"]), &["--baseline", "last:10"])
        .exits(1)
        .says("1 case regressed");
    project.run_with(saying(&["yes"]), &["--baseline", "last:0"]).exits(2);
    project.proofmark(&["show", "last:2"]).exits(2).says("several runs");
}

#[test]
fn recent_runs_are_named_by_place_and_by_label() {
    let project = Project::new();
    let run = |word, options: &[&str]| {
        project.run_with(saying(&[word]), options).summary["run"].as_str().unwrap().to_owned()
    };
    let on_main = ["--label", "branch=refs/main", "--baseline", "label:branch=refs/main"];
    let ids = [run("yes", &on_main[..2]), run("yes", &[]), run("no", &on_main)];
    for (name, id) in
        [("latest~0", &ids[2]), ("latest~2", &ids[0]), ("label:branch=refs/main", &ids[2])]
    {
        project.proofmark(&["verify", name]).exits(0).says(id);
    }
    project.run_with(saying(&["no"]), &on_main).exits(1).says(&format!("Against {}", ids[0]));
    for name in ["latest~9", "latest~x", "label:branch=other", "label:branch"] {
        project.proofmark(&["verify", name]).exits(2);
    }
    project
        .run_with(saying(&["yes"]), &["--label", "branch="])
        .exits(2)
        .says("is a variable unset");
    assert_eq!(strips(&history(&project, &["--label", "branch=refs/main"])), ["c0 .FF failing"]);
}

#[test]
fn repeated_trials_and_merged_shards_count_once_and_the_index_is_only_a_cache() {
    let (project, suite) =
        (Project::new(), saying(&["yes", "<b>"]).to_string().replace("c1", "<img src=x>"));
    project.proofmark(&["history"]).exits(2);
    let first = project.run(&suite);
    project.run_with(&suite, &["--reuse", "latest"]);
    for shard in ["1/2", "2/2"] {
        project.run_with(&suite, &["--shard", shard]);
    }
    project.proofmark(&["merge", "latest", "latest~1"]).exits(1);
    let found = history(&project, &[]);
    assert_eq!(strips(&found), ["<img src=x> FFF never_passed", "c0 ... steady"]);
    assert_eq!(
        (&found["cases"][1]["judged"], &found["runs"][2]["pass_rate"]),
        (&json!(2), &json!(0.5))
    );
    project.proofmark(&["history", "--format", "html"]).exits(0);
    let page = project.read(".proofmark/reports/history.html");
    assert_contains(&page, "&lt;img src=x&gt;");
    assert_lacks(&page, "<img");

    let id = first.summary["run"].as_str().unwrap();
    project.write(&format!(".proofmark/runs/.index/store/{id}"), "torn");
    assert_eq!(history(&project, &[]), found);
    let log = format!(".proofmark/runs/{id}/events.jsonl");
    project.write(&log, project.read(&log).replace(r#""status":"fail""#, r#""status":"pass""#));
    project.proofmark(&["history"]).exits(4).says("a run is left out").says("Over 2 runs");
    project.proofmark(&["export", "--all"]).exits(4);
}

/// A model that fails the case `a` as often as it has been told to, and a suite of `a` and `b`.
fn failing_at_will() -> (Provider, Value, Arc<AtomicUsize>) {
    let failures = Arc::new(AtomicUsize::new(0));
    let left = failures.clone();
    let provider = Provider::start(move |request| {
        let take = || left.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1));
        let fails = request.prompt() == "a" && take().is_ok();
        Response::text(Wire::Chat, &[if fails { "no" } else { "yes" }])
    });
    let case = |id| json!({"id": id, "prompt": id, "checks": [{"output_equals": "yes"}]});
    let suite = provider.suite(["a", "b"].map(case).into());
    (provider, suite, failures)
}

#[test]
fn no_blip_regrade_rerun_or_reuse_turns_a_break_into_a_known_failure() {
    let (project, (_provider, suite, failures)) = (Project::new(), failing_at_will());
    let run = |fails: usize, options: &[&str]| {
        failures.store(fails, Ordering::SeqCst);
        project.run_with(&suite, options)
    };
    let pooled = ["--baseline", "last:10"];
    run(1, &["--label", "old=1"]).exits(1);
    for _ in 0..7 {
        run(0, &[]).exits(0);
    }
    project.proofmark(&["regrade", "label:old=1", "suite.yaml"]).exits(1);
    assert_eq!(strips(&history(&project, &["--case", "a"])), ["a F.......F fixed"]);
    run(9, &pooled).exits(1).says("1 case regressed");
    run(0, &["--reuse", "latest", "--baseline", "last:10"]).exits(1).says("1 case regressed");
    failures.store(9, Ordering::SeqCst);
    project.proofmark(&["rerun", "latest", "a/permissive/builtin/local/m#1"]).exits(1);
    run(9, &["--baseline", "latest", "--filter", "a"]).exits(3).says("1 regressed");

    run(0, &[]).exits(0);
    run(0, &[]).exits(0);
    run(1, &pooled).exits(0);
    run(9, &pooled).exits(1).says("1 case regressed");
}

#[test]
fn a_carried_trial_counts_once_beside_fresh_ones_and_is_held_to_its_own_verdict() {
    let (project, (_provider, mut suite, failures)) = (Project::new(), failing_at_will());
    project.run(&suite).exits(0);
    project.run_with(&suite, &["--reuse", "latest", "--repeats", "2"]).exits(0);
    assert_eq!(history(&project, &["--case", "a"])["cases"][0]["judged"], 2);

    suite["cases"][0]["checks"] = json!([{"output_equals": "no"}]);
    failures.store(9, Ordering::SeqCst);
    let options = ["--reuse", "latest", "--baseline", "latest", "--repeats", "3"];
    project.run_with(&suite, &options).exits(1).says("1 case regressed");
}

#[test]
fn a_script_that_was_edited_and_put_back_is_no_flake() {
    let project = Project::new();
    for word in ["yes", "no", "yes"] {
        project.run(saying(&[word]));
    }
    project.run_with(saying(&["no"]), &["--baseline", "last:10"]).exits(1).says("1 case regressed");
}
