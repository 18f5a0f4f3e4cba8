//! Rounds that a gate adds, and what the commands that rest on a run make of them.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use proofmark::{GateVerdict, Host, Job};
use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response, assert_lacks, wait_until};

/// A suite whose model answers each prompt with that prompt, and a baseline in which all passed.
struct Sampled {
    project: Project,
    provider: Provider,
    cases: usize,
}

impl Sampled {
    fn new(cases: usize) -> Self {
        Self::on(
            cases,
            Provider::start(|request| Response::text(request.wire(), &[request.prompt()])),
        )
    }

    fn on(cases: usize, provider: Provider) -> Self {
        let sampled = Self { project: Project::new(), provider, cases };
        let summary = sampled.project.run(sampled.suite(0)).exits(0).report("summary.json");
        sampled.project.write("base.json", summary);
        sampled
    }

    fn suite(&self, failing: usize) -> Value {
        let case = |index| json!({"id": format!("c{index}"), "prompt": if index < failing { "no" } else { "yes" }, "checks": [{"output_equals": "yes"}]});
        self.provider.suite((0..self.cases).map(case).collect())
    }

    fn gated(&self, failing: usize, options: &[&str]) -> Outcome {
        self.project
            .run_with(self.suite(failing), &[&["--baseline", "base.json"], options].concat())
    }
}

fn trials(outcome: &Outcome) -> usize {
    outcome.column("id").len()
}

fn test(outcome: &Outcome) -> &Value {
    &outcome.summary["gate"]["comparison"]["tests"][0]
}

#[test]
fn a_drop_is_repeated_until_it_is_worse_or_noise() {
    let four = Sampled::new(4);
    let red = four.gated(4, &[]).exits(1).says("which may be noise").says("adding 4 trials");
    assert_eq!(red.column("repeat"), [[1; 4], [2; 4], [3; 4]].concat());
    assert_eq!((&red.summary["planned"], &test(&red)["rounds_added"]), (&json!(12), &json!(2)));
    let events = red.events();
    assert_eq!(events[0]["data"]["options"]["gate"]["planned_repeats"], json!({"suite": 1}));
    assert_eq!(events.iter().filter(|event| event["data"]["code"] == "round_added").count(), 2);
    four.project.proofmark(&["verify", "latest"]).exits(0);
    assert_eq!(four.project.proofmark(&["report", "latest"]).summary, red.summary);

    let twenty = Sampled::new(20);
    for (failing, code, count, said) in [
        (0, 0, 20, "unchanged"),
        (1, 0, 60, "within noise; the change is -19.9 to +10.8 points"),
        (4, 1, 60, "more than noise"),
        (8, 1, 20, "more than noise"),
    ] {
        assert_eq!(trials(&twenty.gated(failing, &[]).exits(code).says(said)), count);
    }
}

#[test]
fn only_the_setup_that_dropped_is_repeated() {
    let is_broken = Arc::new(AtomicBool::new(false));
    let seen = is_broken.clone();
    let provider = Provider::start(move |request| {
        let fails = seen.load(Ordering::SeqCst) && request.body["model"] == "two";
        Response::text(request.wire(), &[if fails { "no" } else { "yes" }])
    });
    let sampled = Sampled::on(4, provider);
    let models = ["--model", "local/m,local/two"];
    let base = sampled.project.run_with(sampled.suite(0), &models).report("summary.json");
    sampled.project.write("base.json", base);
    is_broken.store(true, Ordering::SeqCst);
    let red = sampled.gated(0, &models).exits(1);
    assert_eq!(red.column("model")[8..], ["local/two"; 8]);
}

#[test]
fn a_drop_that_cannot_be_judged_is_exit_3_with_the_repeats_that_settle_it() {
    let two = Sampled::new(2);
    two.gated(0, &[]).exits(0).says("Gate: passed");
    two.gated(0, &["--fail-inconclusive"]).exits(1);
    let small = two.gated(2, &[]).exits(3).says("Gate: inconclusive").says("--repeats 4 would");
    assert_eq!(trials(&small), 2);
    two.gated(2, &["--fail-inconclusive"]).exits(1);
    two.gated(2, &["--repeats", "4"]).exits(1);
    two.gated(2, &["--max-rounds", "4"]).exits(1);
}

#[test]
fn max_rounds_and_the_budget_bound_the_rounds() {
    let four = Sampled::new(4);
    assert_eq!(trials(&four.gated(4, &["--max-rounds", "1"]).exits(3)), 4);
    assert_eq!(trials(&four.gated(4, &["--max-rounds", "2"]).exits(1)), 8);
    four.gated(4, &["--max-rounds", "101"]).exits(2).says("at most 100");
    four.project.run_with(four.suite(0), &["--max-rounds", "2"]).exits(2).says("need --baseline");
    for requests in [4, 6] {
        let mut suite = four.suite(4);
        suite["budget"] = json!({"run": {"requests": requests}});
        let before = four.provider.requests().len();
        let outcome = four.project.run_with(suite, &["--baseline", "base.json", "--jobs", "1"]);
        let outcome = outcome.exits(3).says("no round is added").says("--repeats 3 would settle");
        assert_eq!(outcome.column("status"), vec!["fail"; requests]);
        assert_eq!(four.provider.requests().len() - before, requests);
    }
}

#[tokio::test]
async fn a_job_adds_rounds_as_the_command_does() {
    let four = Sampled::new(4);
    let project = four.project.write("suite.yaml", four.suite(4));
    let host = Host::new(project.path(".proofmark")).helper(env!("CARGO_BIN_EXE_proofmark"));
    let job = || Job::suite(project.path("suite.yaml")).baseline(project.path("base.json"));
    for (job, verdict, trials) in
        [(job(), GateVerdict::Fail, 12), (job().max_rounds(1), GateVerdict::Inconclusive, 4)]
    {
        let report = host.run(job).await.unwrap();
        assert_eq!((report.passed(), report.trials.len()), (false, trials));
        assert_eq!(report.gate.unwrap().verdict, verdict);
    }
}

#[test]
fn a_run_that_is_killed_at_any_trial_resumes_to_the_same_rounds() {
    let four = Sampled::new(4);
    let whole = four.gated(4, &["--jobs", "1"]).exits(1);
    let run = whole.run_directory();
    let log = fs::read_to_string(run.join("events.jsonl")).unwrap();
    for (kind, count) in [("finished", 4), ("started", 5), ("finished", 6), ("started", 12)] {
        let at = log.match_indices(&format!(r#""kind":"trial.{kind}""#)).nth(count - 1).unwrap().0;
        fs::remove_file(run.join("seal.json")).unwrap();
        fs::write(run.join("events.jsonl"), &log[..=at + log[at..].find('\n').unwrap()]).unwrap();
        let before = four.provider.requests().len();
        let resumed = four.project.proofmark(&["run", "--resume", "latest"]).exits(1);
        assert_eq!(resumed.column("id"), whole.column("id"));
        assert_eq!(resumed.summary["gate"], whole.summary["gate"]);
        let finished = count - usize::from(kind == "started");
        assert_eq!(four.provider.requests().len() - before, 12 - finished);
        four.project.proofmark(&["verify", "latest"]).exits(0);
    }
}

#[test]
fn a_replay_has_the_recorded_rounds_and_compare_judges_them_as_the_run_did() {
    let four = Sampled::new(4);
    let red = four.gated(4, &[]).exits(1);
    let run = red.summary["run"].as_str().unwrap();
    four.project.write("red.json", red.report("summary.json"));
    for new in [&[run][..], &["red.json", "--store", "elsewhere"]] {
        let compare = [&["compare", "--format", "json", "base.json"], new].concat();
        let gate = four.project.proofmark(&compare).exits(1).stdout_json();
        assert_eq!(&gate["comparison"]["tests"][0], test(&red));
    }
    let before = four.provider.requests().len();
    let replayed = four.project.proofmark(&["run", "--replay", run]).exits(1);
    assert_eq!(replayed.column("id"), red.column("id"));
    assert_eq!(replayed.column("status"), red.column("status"));
    assert_eq!(four.provider.requests().len(), before);
}

#[test]
fn a_replay_or_a_regrade_of_a_drop_that_was_noise_is_green_by_the_same_test() {
    let ten = Sampled::new(10);
    let live = ten.gated(1, &[]).exits(0);
    let run = live.summary["run"].as_str().unwrap();
    for command in [["run", "--replay", run], ["regrade", run, "suite.yaml"]] {
        let derived = ten.project.proofmark(&command).exits(0);
        assert_eq!((trials(&derived), test(&derived)), (30, test(&live)));
    }
}

#[test]
fn a_rerun_plans_each_case_that_failed_in_any_round() {
    // The baseline and the planned round take ten requests, so this fails the last case's second trial.
    let provider = Provider::start(|request| {
        Response::text(request.wire(), &[if request.index == 14 { "no" } else { request.prompt() }])
    });
    let five = Sampled::on(5, provider);
    five.gated(3, &["--jobs", "1"]).exits(1);
    let rerun = five.project.proofmark(&["run", "--rerun-failed", "latest"]).exits(1);
    assert_eq!(rerun.column("case")[..4], ["c0", "c1", "c2", "c4"]);
    assert_eq!(rerun.column("repeat")[..5], [1, 1, 1, 1, 2]);
}

#[test]
fn shards_add_no_round_and_merge_and_compare_judge_what_they_have() {
    let twenty = Sampled::new(20);
    for (failing, code, said) in
        [(1, 0, "within noise"), (4, 3, "--repeats 3 would settle"), (5, 1, "more than noise")]
    {
        let shards = ["1/2", "2/2"].map(|shard| twenty.gated(failing, &["--shard", shard]));
        assert_eq!(shards.each_ref().map(trials), [10, 10]);
        let [one, two] = shards.each_ref().map(|shard| shard.summary["run"].as_str().unwrap());
        twenty.project.proofmark(&["merge", one, two]).exits(code).says(said);
        twenty.project.proofmark(&["compare", "base.json", "latest"]).exits(code).says(said);
    }
}

#[test]
fn an_improvement_is_called_better() {
    let six = Sampled::new(6);
    six.project.write("base.json", six.project.run(six.suite(6)).report("summary.json"));
    let better =
        six.gated(0, &[]).exits(0).says("0.0% to 100.0% over 6 sampled cases, which is better");
    assert_eq!((trials(&better), &test(&better)["finding"]), (6, &json!("better")));
    assert_lacks(&better.stdout, "too few");
}

/// A provider that refuses the prompt `break` once the test lets it, and answers any other.
fn breaking(held: Arc<Mutex<()>>) -> Provider {
    Provider::start(move |request| match request.prompt() {
        "break" => held.lock().map(|_| Response::error(400, "the first cause")).unwrap(),
        _ => Response::text(request.wire(), &["no"]),
    })
}

fn case(prompt: &str) -> Value {
    json!({"id": prompt, "prompt": prompt, "checks": [{"output_equals": "yes"}]})
}

#[test]
fn an_error_whose_retry_fail_fast_prevents_keeps_its_reason() {
    let held = Arc::new(Mutex::new(()));
    let (provider, project, hold) = (breaking(held.clone()), Project::new(), held.lock().unwrap());
    project.write("suite.yaml", provider.suite(["break", "fail", "late"].map(case).into()));
    let running = project.start(&["run", "suite.yaml", "--retries", "1", "--fail-fast", "-j", "2"]);
    wait_until("the second case has failed", || {
        let runs = fs::read_dir(project.path(".proofmark/runs")).into_iter().flatten().flatten();
        let mut logs =
            runs.filter_map(|run| fs::read_to_string(run.path().join("events.jsonl")).ok());
        logs.any(|log| log.contains(r#""kind":"trial.finished""#))
    });
    drop(hold);
    let outcome = running.finish().exits(3);
    assert_eq!(outcome.column("status"), ["error", "fail", "cancelled"]);
    assert_eq!(outcome.case("break").because("the first cause").summary["attempt"], 1);
}

#[test]
fn an_error_whose_queued_retry_never_starts_keeps_its_reason() {
    // With one slot, the second case starts while the first one's error is being synced. Its retry
    // then waits behind a failure, or behind the end of the budget.
    let provider = breaking(Arc::default());
    let suite = provider.suite(["break", "fail"].map(case).into());
    let mut frugal = suite.clone();
    frugal["budget"] = json!({"run": {"requests": 2}});
    for (suite, options) in [(suite, &["--fail-fast"][..]), (frugal, &[])] {
        let options = [&["--retries", "1", "--jobs", "1"], options].concat();
        let outcome = Project::new().run_with(suite, &options).exits(3);
        outcome.case("break").is("error").because("the first cause");
    }
}

#[test]
fn an_error_whose_retry_an_interrupt_prevents_keeps_its_reason() {
    let provider = Provider::start(|request| {
        if request.prompt() != "break" {
            std::thread::park();
        }
        Response::error(400, "the first cause")
    });
    let project = Project::new();
    project.write("suite.yaml", provider.suite(["break", "hang"].map(case).into()));
    let running = project.start(&["run", "suite.yaml", "--retries", "1", "--jobs", "1"]);
    let hangs = || provider.requests().iter().any(|request| request.prompt() == "hang");
    wait_until("the second case has started", hangs);
    running.signal(libc::SIGINT);
    running.finish().exits(130).case("break").is("error").because("the first cause");
}
