//! Shards, and making one run of them.

use serde_json::{Value, json};

use crate::resuming::{graded, kill_after};
use crate::support::{Outcome, Project};

fn suite() -> Value {
    let case = |index: usize| {
        json!({
            "id": format!("c{index}"), "prompt": "Go.", "files": {"a.txt": format!("start {index}")},
            "script": [{"write": {"path": "b.txt", "content": "b"}}, {"say": "x".repeat(9000 * (index % 2)) + "!"}], "checks": [{"output_contains": "x"}],
        })
    };
    json!({"repeats": 2, "cases": (0..5).map(case).collect::<Vec<_>>()})
}

fn shard(project: &Project, suite: &Value, place: &str) -> (String, Outcome) {
    let outcome = project.run_with(suite, &["--shard", place]);
    (outcome.summary["run"].as_str().unwrap().to_owned(), outcome)
}

#[test]
fn merged_shards_equal_the_unsharded_run_and_stand_by_themselves() {
    let project = Project::new();
    let whole = project.run(suite()).exits(1);
    project.write("base.json", whole.report("summary.json"));
    let shards = ["3/3", "1/3", "2/3"].map(|place| shard(&project, &suite(), place));
    assert_eq!(shards.each_ref().map(|(_, outcome)| outcome.column("id").len()), [3, 4, 3]);
    assert_eq!(shard(&project, &suite(), "3/3").1.column("id"), shards[0].1.column("id"));
    let merge = ["merge", &shards[0].0, &shards[1].0, &shards[2].0];
    project.proofmark(&[&merge[..], &["--baseline", "base.json"]].concat()).exits(0);
    let merged = project.proofmark(&merge).exits(1);
    for field in ["id", "status", "output", "reason"] {
        assert_eq!(merged.column(field), whole.column(field));
    }
    assert_eq!(
        merged.events()[0]["data"]["options"]["shards"][2],
        json!({"run": shards[0].0, "head": shards[0].1.summary["head"]})
    );
    assert_eq!(merged.summary["selection"]["left_out"], json!({}));
    let first = &shards[1].1.trials()[0];
    assert_eq!(
        merged.one_where(|trial| trial["id"] == first.summary["id"]).events[0]["ts"],
        first.events[0]["ts"]
    );
    shards
        .iter()
        .for_each(|(_, outcome)| std::fs::remove_dir_all(outcome.run_directory()).unwrap());
    project.proofmark(&["verify", "latest"]).exits(0);
    assert_eq!(
        project.proofmark(&["regrade", "latest", "suite.yaml"]).column("status"),
        whole.column("status")
    );
}

#[test]
fn merge_refuses_what_is_not_each_shard_of_one_plan() {
    let project = Project::new();
    let ((one, _), (two, second)) =
        (shard(&project, &suite(), "1/2"), shard(&project, &suite(), "2/2"));
    let mut edited = suite();
    edited["timeout"] = json!("1m");
    let id_of = |outcome: Outcome| outcome.summary["run"].as_str().unwrap().to_owned();
    let elsewhere =
        Project::new().env("PROOFMARK_RUNTIME", "cursor").run_with(suite(), &["--shard", "2/2"]);
    for (other, cause) in [
        (one.clone(), "shard 1/2 is repeated"),
        (shard(&project, &suite(), "2/3").0, "one of 3"),
        (shard(&project, &edited, "2/2").0, "the spec suite.yaml differs"),
        (
            id_of(project.run_with(suite(), &["--shard", "2/2", "--repeats", "2"])),
            "`repeats` differs",
        ),
        (id_of(project.run(suite())), "not made with --shard"),
        (elsewhere.run_directory().display().to_string(), "different sets of trials"),
    ] {
        assert!(project.proofmark(&["merge", &one, &other]).exits(2).says(cause).summary.is_null());
    }
    project.proofmark(&["merge", &two]).exits(2).says("shard 1/2 is missing");
    std::fs::remove_file(second.run_directory().join("seal.json")).unwrap();
    project.proofmark(&["merge", &one, &two]).exits(4);
}

#[test]
fn an_empty_shard_seals_and_merges() {
    let project = Project::new();
    let suite = json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}]});
    let [one, two] = ["1/2", "2/2"].map(|place| shard(&project, &suite, place));
    assert!(two.1.exits(0).column("id").is_empty());
    assert_eq!(project.proofmark(&["merge", &one.0, &two.0]).exits(0).column("status"), ["pass"]);
    project.run_with(&suite, &["--shard", "0/2"]).exits(2);
}

#[test]
fn storage_without_credentials_is_refused_at_once() {
    Project::new().proofmark(&["pull", "s3://bucket/latest"]).exits(2).says("AWS_ACCESS_KEY_ID");
}

#[test]
fn merge_refuses_shards_that_had_different_graders() {
    let project = Project::new();
    let (suite, files) = graded(&project);
    let (one, _) = shard(&project, &suite, "1/2");
    for file in files {
        let (two, _) = shard(project.write(file, "true # weakened"), &suite, "2/2");
        let name = file.split('/').next().unwrap();
        project
            .proofmark(&["merge", &one, &two])
            .exits(2)
            .says(&format!("the grader {name} differs"));
        project.write(file, "true");
    }
    project.proofmark(&["merge", &one, &shard(&project, &suite, "2/2").0]).exits(0);
}

#[test]
fn shards_from_two_checkouts_merge() {
    let suite = json!({"repeats": 2, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}], "hidden": "hidden", "checks": [{"command": ["sh", "./grade.sh"]}]}]});
    let [one, two] = ["1/2", "2/2"].map(|place| {
        let project = Project::new();
        shard(project.write("hidden/a", "a").write("grade.sh", "true"), &suite, place).1
    });
    let [one, two] = [&one, &two].map(|shard| shard.run_directory().display().to_string());
    Project::new().proofmark(&["merge", &one, &two]).exits(0);
}

#[test]
fn a_merge_that_was_killed_is_not_resumed_as_a_run() {
    let project = Project::new();
    let [one, two] = ["1/2", "2/2"].map(|place| shard(&project, &suite(), place).0);
    let merged = project.proofmark(&["merge", &one, &two]).exits(1);
    project.proofmark(&["run", "--resume", "latest"]).exits(1).says("already finished");
    kill_after(&merged, "trial.finished", 1);
    let refused = project.proofmark(&["run", "--resume", "latest"]).exits(2);
    refused.says(&format!("proofmark merge {one} {two}"));
}
