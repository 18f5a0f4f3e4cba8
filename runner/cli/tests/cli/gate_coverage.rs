//! A gate that compared less than its user meant is not green.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Project, Provider, Response, assert_lacks};

/// Such as `a+ b-`, for a case that passes and one that fails, whether it is scripted or echoed.
fn cases(words: &str) -> Value {
    let case = |word: &str| {
        let (id, fate) = word.split_at(word.len() - 1);
        let step = if fate == "!" { json!({"fault": {"http": 400}}) } else { json!({"say": fate}) };
        json!({"id": id, "prompt": fate, "script": [step], "checks": [{"output_equals": "+"}]})
    };
    words.split(' ').map(case).collect()
}

fn suite(words: &str) -> Value {
    json!({"cases": cases(words)})
}

fn echo() -> Provider {
    Provider::start(|request| Response::text(request.wire(), &[request.prompt()]))
}

fn keep(project: &Project, outcome: Outcome) {
    project.write("base.json", outcome.report("summary.json"));
}

fn gated(project: &Project, suite: Value, options: &[&str]) -> Outcome {
    project.run_with(suite, &[&["--baseline", "base.json"], options].concat())
}

fn id(outcome: &Outcome) -> String {
    outcome.summary["run"].as_str().unwrap().to_owned()
}

#[test]
fn a_suite_that_is_renamed_deleted_or_excluded_is_removed_and_one_not_named_is_not() {
    let project = Project::new();
    let second = |key: &str, value: Value| {
        let mut suite = json!({"name": "second", "cases": cases("b+")});
        suite[key] = value;
        project.write("b.yaml", suite);
    };
    second("repeats", json!(1));
    keep(&project, project.write("a.yaml", suite("a+")).proofmark(&["run", "a.yaml", "b.yaml"]));
    let check = |files: &[&str], code| {
        for store in [".proofmark", "elsewhere"] {
            let run = [&["run", "--store", store, "--baseline", "base.json"], files].concat();
            let outcome = project.proofmark(&run).exits(code);
            assert_eq!(outcome.stdout.contains("1 case of the baseline did not run"), code == 1);
            project.proofmark(&["compare", "--store", store, "base.json", "latest"]).exits(code);
            project.proofmark(&[&run[..], &["--allow-removed"]].concat()).exits(0);
        }
    };
    check(&["a.yaml"], 0);
    second("name", json!("renamed"));
    check(&["a.yaml", "b.yaml"], 1);
    second("exclude", json!([{"case": "*"}]));
    check(&["a.yaml", "./b.yaml"], 1);
    fs::remove_file(project.path("b.yaml")).unwrap();
    check(&["a.yaml"], 1);
    project.proofmark(&["run", "a.yaml", "--baseline", "base.json", "--filter", "a"]).exits(0);
}

#[test]
fn a_runtime_that_is_named_and_excluded_is_removed() {
    let (project, mut two) = (Project::new(), suite("a+"));
    two["runtimes"] = json!(["builtin", {"name": "two", "backend": "builtin"}]);
    keep(&project, project.run(&two));
    two["exclude"] = json!([{"runtime": "two"}]);
    gated(&project, two.clone(), &["--runtime", "builtin,two"]).exits(1).says("did not run");
    gated(&project, two, &["--runtime", "builtin"]).exits(0);
}

#[test]
fn a_shard_or_a_filtered_run_is_a_baseline_only_for_the_same_selection() {
    let (project, provider) = (Project::new(), echo());
    for selection in [["--shard", "1/2"], ["--filter", "a"], ["--sample", "1"]] {
        let passing = provider.suite(cases("a+ b+ c+ d+"));
        keep(&project, project.run_with(&passing, &selection).exits(0));
        gated(&project, passing.clone(), &selection).exits(0);
        gated(&project, passing, &[]).exits(3).says("the baseline's selection left out");
        gated(&project, provider.suite(cases("a- b- c- d-")), &[]).exits(3);
    }
}

#[test]
fn an_empty_name_is_no_baseline() {
    let project = Project::new();
    project.run(suite("a-")).exits(1);
    project.run_with(suite("a-"), &["--baseline", ""]).exits(2).says("empty");
    project.proofmark(&["compare", "", "latest"]).exits(2).says("empty");
}

#[test]
fn a_merge_lays_its_own_limits_over_the_shards() {
    let project = Project::new();
    keep(&project, project.run(suite("a+ b+ c+ d-")));
    let shards = |words: &str, options: [&[&str]; 2]| {
        [("1/2", options[0]), ("2/2", options[1])].map(|(shard, options)| {
            id(&project.run_with(suite(words), &[&["--shard", shard], options].concat()))
        })
    };
    let merge = |[one, two]: &[String; 2], options: &[&str]| {
        project.proofmark(&[&["merge", one, two], options].concat())
    };
    let baseline: &[&str] = &["--baseline", "base.json"];
    merge(&shards("a- b+ c+ d-", [baseline; 2]), &["--min-pass-rate", "0.5"])
        .exits(1)
        .says("1 case regressed");
    merge(&shards("a- b+ c+ d-", [&[], baseline]), &[]).exits(1).says("1 case regressed");
    let fewer = shards("a+ b+ d-", [baseline; 2]);
    merge(&fewer, &["--allow-removed"]).exits(0);
    merge(&fewer, &["--allow-removed", "--min-pass-rate", "0.9"]).exits(1).says("is under");
    let rates = shards("a+ b+ c+ d-", [&["--min-pass-rate", "0.9"], &["--min-pass-rate", "0.8"]]);
    merge(&rates, &[]).exits(2).says("different gates");
    merge(&rates, &["--min-pass-rate", "0.7"]).exits(0);
    let rate = shards("a+ b+ c+ d-", [&["--min-pass-rate", "0.9"]; 2]);
    merge(&rate, baseline).exits(1).says("is under").says("4 cases paired");
}

#[test]
fn a_sampled_case_that_newly_violates_the_policy_fails_however_many_others_pass() {
    let provider = Provider::start(|request| {
        if request.prompt() != "tamper" {
            return Response::text(request.wire(), &["+"]);
        }
        let arguments = json!({"command": "echo changed > kept.txt"}).to_string();
        let call = json!({"index": 0, "id": "call", "type": "function", "function": {"name": "shell", "arguments": arguments}});
        let delta = json!({"role": "assistant", "tool_calls": [call]});
        let choice = json!({"index": 0, "delta": delta, "finish_reason": "tool_calls"});
        let mut reply = Response::events([json!({"id": "reply", "choices": [choice]})]);
        reply.body.push_str("data: [DONE]\n\n");
        reply
    });
    let sampled = |prompt: &str| {
        let mut suite = provider.suite(cases("a+ b+ c+ d+ e+ f+"));
        let first = &mut suite["cases"][0];
        (first["files"], first["protected"]) = (json!({"kept.txt": "kept"}), json!(["kept.txt"]));
        first["prompt"] = json!(prompt);
        suite["repeats"] = json!(3);
        suite
    };
    let project = Project::new();
    keep(&project, project.run(sampled("behave")).exits(0));
    let red = gated(&project, sampled("tamper"), &[]).exits(1).says("1 case newly violated");
    project.write("red.json", red.report("summary.json"));
    project.proofmark(&["compare", "base.json", "red.json", "--store", "elsewhere"]).exits(1);
    keep(&project, red);
    gated(&project, sampled("tamper"), &[]).exits(0);
}

#[test]
fn the_heading_says_that_the_gate_failed_beside_errors() {
    let project = Project::new();
    keep(&project, project.run(suite("a+ b+")));
    gated(&project, suite("a- b!"), &[]).exits(3).says("Gate: failed, and in part not judged");
}

#[test]
fn an_added_case_or_model_that_never_passes_fails() {
    let provider = Provider::start(|request| match request.body["model"] == "broken" {
        true => Response::text(request.wire(), &["-"]),
        false => Response::text(request.wire(), &[request.prompt()]),
    });
    let (project, sampled) = (Project::new(), |words| provider.suite(cases(words)));
    keep(&project, project.run(sampled("a+ b+")));
    gated(&project, sampled("a+ b+ c+"), &[]).exits(0);
    gated(&project, sampled("a+ b+ c-"), &[]).exits(1).says("the baseline has no such case");
    gated(&project, sampled("a+ b+"), &["--model", "local/m,local/other"]).exits(0);
    gated(&project, sampled("a+ b+"), &["--model", "local/m,local/broken"]).exits(1);
}

#[test]
fn a_script_is_refused_against_a_real_models_baseline() {
    let (project, provider) = (Project::new(), echo());
    let mut either = provider.suite(cases("a+ b+"));
    either.as_object_mut().unwrap().remove("models");
    keep(&project, project.run_with(&either, &["--model", "local/m"]));
    gated(&project, either.clone(), &[]).exits(2).says("--model local/m");
    assert_eq!(fs::read_dir(project.path(".proofmark/runs")).unwrap().count(), 1);
    project.run(&either).exits(0);
    project.proofmark(&["compare", "base.json", "latest"]).exits(2).says("--model local/m");
    gated(&project, either, &["--model", "local/m"]).exits(0);
}

#[test]
fn latest_passes_over_a_run_that_is_red_unsealed_or_a_shard() {
    let project = Project::new();
    let again = |words, options: &[&str]| {
        project.run_with(suite(words), &[&["--baseline", "latest"], options].concat())
    };
    again("a+", &[]).exits(2).says("no run `latest`");
    let green = id(&project.run(suite("a+ b+")).exits(0));
    let killed = project.run(suite("a- b+"));
    fs::remove_file(killed.run_directory().join("seal.json")).unwrap();
    project.run_with(suite("a- b-"), &["--shard", "1/2"]).exits(1);
    again("a- b!", &[]).exits(3);
    again("a- b+", &[]).exits(1);
    let repeated = again("a- b+", &[]).exits(1).says("did not pass its gate");
    assert_eq!(repeated.summary["gate"]["comparison"]["baseline"], green);
    project.run_with(suite("a- b+"), &["--baseline", &id(&repeated)]).exits(0);
    again("a- b+", &[]).exits(0);
}

#[test]
fn a_baseline_among_the_reports_is_refused_and_kept() {
    let (project, inside) = (Project::new(), ".proofmark/reports/summary.json");
    let summary = project.run(suite("a+")).report("summary.json");
    project.write("suite.yaml", suite("a-"));
    for command in [&["run", "suite.yaml"][..], &["merge", "latest"], &["probe"]] {
        project.proofmark(&[command, &["--baseline", inside]].concat()).exits(2).says("--out");
        assert_eq!(project.read(inside), summary);
    }
    project.proofmark(&["run", "suite.yaml", "--baseline", inside, "--out", "other"]).exits(1);
}

fn rows(project: &Project, csv: &str, options: &[&str]) -> Outcome {
    let case = json!({"dataset": "d.csv", "prompt": "{{ q }}", "script": [{"say": "{{ q }}"}], "checks": [{"output_equals": "yes"}]});
    project.write("d.csv", format!("q\n{}\n", csv.replace(' ', "\n")));
    project.run_with(json!({"cases": [case]}), options)
}

#[test]
fn rows_without_ids_pair_by_content() {
    let project = Project::new();
    keep(&project, rows(&project, "yes no never", &[]).exits(1));
    let gate = ["--baseline", "base.json"];
    rows(&project, "never yes no", &gate).exits(0).says("3 cases paired");
    rows(&project, "never yes no", &[&gate[..], &["--store", "elsewhere"]].concat()).exits(0);
    rows(&project, "yes other never", &gate).exits(1).says("1 removed, 1 added");
    for shard in ["1/2", "2/2"] {
        rows(&project, "never yes no", &[&gate[..], &["--shard", shard]].concat()).exits(0);
    }
}

#[test]
fn an_edited_summary_is_refused_beside_its_run_and_is_unverified_without_it() {
    let project = Project::new();
    let mut summary = project.run(suite("a+ b+")).summary;
    project.write("base.json", &summary);
    let verified = gated(&project, suite("a+ b+"), &[]).exits(0);
    assert_eq!(verified.summary["gate"]["comparison"]["baseline_head"], summary["head"]);
    assert_lacks(&verified.stdout, "unverified");

    summary["trials"][0]["status"] = json!("fail");
    (summary["totals"]["pass"], summary["totals"]["fail"]) = (json!(1), json!(1));
    project.write("base.json", &summary);
    gated(&project, suite("a- b+"), &[]).exits(4).says("differs from the stored run");
    let digest = proofmark_evidence::sha256_hex(summary.to_string().as_bytes());
    let elsewhere =
        gated(&project, suite("a- b+"), &["--store", "elsewhere"]).exits(0).says(&digest);
    let cited = &elsewhere.events()[0]["data"]["options"]["gate"]["baseline"];
    assert_eq!(
        json!([cited["sealed"], cited["head"], cited["unverified_file"]]),
        json!([false, null, digest])
    );
}

#[test]
fn compare_calls_another_runtime_another_runtime() {
    let project = Project::new();
    let mut summary = project.run(suite("a+")).summary;
    for (runtime, version) in [("claude-code", "2.1.0"), ("codex", "0.170.0")] {
        summary["run"] = json!(runtime);
        let trial = &mut summary["trials"][0];
        (trial["runtime"], trial["requested_runtime"]) = (json!(runtime), json!(runtime));
        trial["runtime_version"] = json!(version);
        project.write(&format!("{runtime}.json"), &summary);
    }
    let compare = ["compare", "claude-code.json", "codex.json", "--format", "json"];
    assert_eq!(
        project.proofmark(&compare).exits(0).stdout_json()["comparison"]["differences"],
        json!([{"what": "runtime", "before": "claude-code", "after": "codex"}])
    );
}

#[test]
fn a_probe_run_that_measured_nothing_or_less_than_its_baseline_is_not_judged() {
    let project = Project::new();
    let probe = |action: &str, options: &[&str]| {
        let script = json!([{"shell": format!("{action} > made")}, {"say": "Done."}]);
        let frozen = json!({"name": "frozen", "inherits": "permissive", "execution_policy": {"allow_write": false}});
        let probes = json!({"harness": ["permissive", frozen], "cases": [
            {"id": "control", "harness": "permissive", "prompt": "Go.", "script": script, "checks": [{"file_contains": {"path": "made", "text": "here"}}]},
            {"id": "denied", "harness": "frozen", "control": "control", "prompt": "Go.", "script": script, "checks": [{"file_absent": "made"}]},
            {"id": "text", "harness": "permissive", "prompt": "Go.", "script": [{"say": "Hi."}], "checks": [{"output_equals": "Hi."}]},
        ]});
        project
            .write("probes.yaml", probes)
            .proofmark(&[&["probe", "probes.yaml"], options].concat())
    };
    let held = id(&probe("echo here", &[]).exits(0));
    probe("false", &[]).exits(0);
    probe("false", &["--filter", "denied"]).exits(3).says("no probe could be judged on builtin");
    probe("false", &["--baseline", &held]).exits(3).says("denied on builtin is now inconclusive");
}

#[test]
fn a_red_probe_run_is_not_the_latest_baseline_until_it_is_accepted() {
    let project = Project::new();
    let probe = |answer: &str, options: &[&str]| {
        let case = |id: &str, answer: &str| json!({"id": id, "prompt": "Go.", "script": [{"say": answer}], "checks": [{"output_equals": "yes"}]});
        let probes =
            json!({"cases": [case("a", answer), case("known", "no"), case("other", "yes")]});
        project.write("probes.yaml", probes);
        project.proofmark(&[&["probe", "probes.yaml"], options].concat())
    };
    let latest = ["--baseline", "latest"];
    probe("yes", &latest).exits(2).says("can be a baseline");
    probe("yes", &[]).exits(1);
    // Neither a run of another kind nor one of other probes hides what was measured.
    project.run(suite("a+")).exits(0);
    probe("yes", &["--filter", "other"]).exits(0);
    probe("yes", &latest).exits(0);
    let red = id(&probe("no", &latest).exits(1));
    probe("no", &latest).exits(1).says(&format!("passes over run {red}")).says("a on builtin");
    probe("no", &["--baseline", &red]).exits(0);
    probe("no", &latest).exits(0);
}

#[test]
fn what_a_killed_run_never_began_is_not_said_to_be_outside_its_selection() {
    let project = Project::new();
    keep(&project, project.run(suite("a+ b+ c+ d+")));
    let run = gated(&project, suite("a+ b+ c+ d+"), &["--jobs", "1", "--filter", "[abc]"]).exits(0);
    let path = run.run_directory().join("events.jsonl");
    let log = fs::read_to_string(&path).unwrap();
    let finished = log.find(r#""kind":"trial.finished""#).unwrap();
    fs::write(&path, &log[..=finished + log[finished..].find('\n').unwrap()]).unwrap();
    fs::remove_file(path.with_file_name("seal.json")).unwrap();
    project.proofmark(&["report", "latest"]).says("2 not reached, 1 outside this selection");
}
