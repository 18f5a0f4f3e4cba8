//! Prices, budgets, limits on concurrency, and trying again.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response};

fn cases(count: usize) -> Value {
    (0..count)
        .map(|index| json!({"id": format!("c{index}"), "prompt": format!("c{index}")}))
        .collect()
}

#[test]
fn cost_comes_from_the_suites_prices_and_is_otherwise_null() {
    let provider = Provider::saying("Hi.");
    let mut suite = provider.suite(cases(2));
    (suite["models"], suite["prices"]) = (
        json!(["local/big-1", "local/other"]),
        json!({"local/big-*": {"input": 1000, "output": 2000}}),
    );
    let statistics = &Project::new().run(suite).exits(0).summary["statistics"];
    assert_eq!(
        (&statistics[0]["cost_usd"]["total"], &statistics[1]["cost_usd"]["total"]),
        (&json!(0.05), &Value::Null)
    );
}

#[test]
fn counts_too_large_to_add_do_not_wrap_under_a_ceiling() {
    let provider = Provider::start(|_| {
        let choice = json!({"delta": {"content": "Hi."}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": u64::MAX, "completion_tokens": 2});
        Response::events([json!({"choices": [choice], "usage": usage})])
    });
    let mut suite =
        provider.suite(json!([{"id": "a", "prompt": "Go.", "checks": [{"max_tokens": 10}]}]));
    suite["repeats"] = 2.into();
    assert_eq!(Project::new().run(suite).exits(1).column("status"), ["fail", "fail"]);
}

#[test]
fn a_trial_that_uses_up_its_budget_is_a_timeout() {
    let script = json!([{"read": "."}, {"read": "."}, {"say": "Done."}]);
    for (budget, status, reason) in [
        (json!({"requests": 3}), "pass", ""),
        (json!({"requests": 2}), "timeout", "budget of 2 requests"),
        (json!({"tokens": 10}), "timeout", "budget of 10 tokens"),
    ] {
        let suite = json!({"budget": {"trial": budget}, "cases": [{"id": "a", "prompt": "Go.", "script": script}]});
        Project::new().run(suite).only().is(status).because(reason);
    }
}

#[test]
fn the_runs_budget_stops_requests_and_is_not_retried() {
    for budget in [json!({"requests": 2}), json!({"tokens": 30}), json!({"cost": 0.03})] {
        let provider = Provider::saying("Hi.");
        let mut suite = provider.suite(cases(4));
        (suite["budget"], suite["prices"]) =
            (json!({"run": budget}), json!({"local/m": {"input": 1000, "output": 1000}}));
        let outcome = Project::new()
            .run_with(suite, &["--jobs", "1", "--retries", "2"])
            .exits(3)
            .says("the run's budget");
        assert_eq!(outcome.column("status"), ["pass", "pass", "error", "error"]);
        assert_eq!((outcome.column("attempt"), provider.requests().len()), (vec![json!(1); 4], 2));
    }
}

#[test]
fn a_limit_on_a_runtime_or_provider_holds_and_is_used() {
    for limit in [json!({"providers": {"local": 2}}), json!({"runtimes": {"builtin": 2}})] {
        let counts = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
        let seen = counts.clone();
        let provider = Provider::start(move |request| {
            seen.1.fetch_max(seen.0.fetch_add(1, SeqCst) + 1, SeqCst);
            crate::support::wait_until("two are served at once", || seen.1.load(SeqCst) >= 2);
            std::thread::sleep(Duration::from_millis(50));
            seen.0.fetch_sub(1, SeqCst);
            Response::text(request.wire(), &["Hi."])
        });
        let mut suite = provider.suite(cases(8));
        suite["concurrency"] = limit;
        Project::new().run_with(suite, &["--jobs", "8"]).exits(0);
        assert_eq!(counts.1.load(SeqCst), 2);
    }
}

#[test]
fn retry_after_holds_back_every_trial() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let seen = arrivals.clone();
    let provider = Provider::start(move |request| {
        seen.lock().unwrap().push(Instant::now());
        match request.index {
            0 => {
                Response { header: Some(("retry-after", "2")), ..Response::error(429, "slow down") }
            }
            _ => Response::text(request.wire(), &["Hi."]),
        }
    });
    // The first trial gives up while it waits, and the second has not been told to wait itself.
    let mut suite = provider.suite(cases(2));
    suite["cases"][0]["timeout"] = json!("1s");
    Project::new().run_with(suite, &["--jobs", "1"]).case("c1").is("pass");
    let arrivals = arrivals.lock().unwrap();
    assert!(arrivals[1] - arrivals[0] >= Duration::from_secs(2));
}

#[test]
fn only_errors_are_retried_and_rates_show_their_denominator() {
    let provider = Provider::start(|request| match request.prompt() {
        "limited" => Response::error(429, "no").with_header("retry-after-ms", "1"),
        _ => Response::text(request.wire(), &["4"]),
    });
    let case = |id: &str, check: Value| json!({"id": id, "prompt": id, "checks": [check]});
    let suite = provider.suite(json!([
        case("right", json!({"output_equals": "4"})),
        case("wrong", json!({"output_equals": "5"})),
        case("limited", json!({"output_equals": "4"})),
        case("unchecked", json!({"command": "no-such-checker"})),
    ]));
    let project = Project::new();
    let outcome = project.run_with(suite, &["--retries", "1"]).exits(3).says("1/2");
    assert_eq!(outcome.column("status"), ["pass", "fail", "error", "error"]);
    assert_eq!(outcome.column("attempt"), [1, 1, 2, 2]);
    assert_eq!(outcome.case("unchecked").values("trial.finished", "attempt"), [1, 2]);
    let figures = &outcome.summary["statistics"][0];
    assert_eq!(
        [&figures["pass_rate"], &figures["judged"], &figures["not_judged"]],
        [&json!(0.5), &json!(2), &json!(2)]
    );
    project.proofmark(&["verify", "latest"]).exits(0);
}

#[test]
fn a_retry_that_works_is_the_result() {
    let provider = Provider::start(|request| match request.index {
        0 => Response::error(400, "once"),
        _ => Response::text(request.wire(), &["Hi."]),
    });
    let trial =
        Project::new().run_with(provider.suite(cases(1)), &["--retries", "3"]).exits(0).only();
    assert_eq!(trial.values("trial.finished", "status"), ["error", "pass"]);
}

#[test]
fn fail_fast_is_a_failure_and_a_rerun_takes_what_did_not_pass() {
    let project = Project::new();
    let suite = |second: &str| {
        let case = |id: &str, answer: &str| json!({"id": id, "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_equals": "yes"}]});
        json!({"cases": [case("a", "yes"), case("b", second), case("c", "yes")]})
    };
    let stopped = project.run_with(suite("no"), &["--fail-fast", "--jobs", "1"]).exits(1);
    assert_eq!(stopped.column("status"), ["pass", "fail", "cancelled"]);
    project.proofmark(&["verify", "latest"]).exits(0);
    let again = project
        .write("suite.yaml", suite("yes"))
        .proofmark(&["run", "--rerun-failed", "latest"])
        .exits(0);
    assert_eq!(again.column("case"), ["b", "c"]);
    project.proofmark(&["run", "--rerun-failed", "latest"]).exits(2).says("nothing selected");
}

#[test]
fn a_budget_of_cost_needs_a_price_for_a_model_and_none_for_a_script() {
    let (project, provider) = (Project::new(), Provider::saying("Done."));
    let mut suite =
        provider.suite(json!([{"id": "a", "prompt": "Go.", "script": [{"say": "Done."}]}]));
    suite["budget"] = json!({"run": {"cost": 1}});
    project.run(&suite).exits(3).only().because("`prices` has none for local/m");
    project.run_with(&suite, &["--model", "scripted"]).exits(0);
}
