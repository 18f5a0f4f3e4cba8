//! Skills, their evals, and the checks on what reached the model.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, assert_contains, assert_lacks, sandboxes};

const SKILL: &str = "---\nname: release\ndescription: Use when asked: cut a release.\n---\n# Steps\nTag the commit, and say \"SHIPPED\".\n";

fn project() -> Project {
    let project = Project::new().with_program("find");
    project.write("skill/SKILL.md", SKILL);
    project
}

fn case(id: &str, first: Value, check: Value) -> Value {
    json!({"id": id, "prompt": "Go.", "script": [first, {"say": "Done."}], "checks": [check]})
}

#[test]
fn a_skill_is_used_once_its_text_reaches_the_model_and_only_its_own_variant_has_it() {
    for sandbox in sandboxes() {
        let project = project().under(sandbox);
        project.write("skill/evals/answers.txt", "x").write("skill/scripts/tag.sh", "x");
        let used = || json!({"skill_used": "release"});
        let mut cases = [
            case("loads", json!({"skill": "release"}), used()),
            case("only-names-it", json!({"shell": "echo release/SKILL.md"}), used()),
            case("leaves-it", json!({"shell": "true"}), json!({"not": used()})),
            case("misspelt", json!({"shell": "true"}), json!({"not": {"skill_used": "relase"}})),
            case(
                "looks",
                json!({"shell": "find ~ . -type f > found"}),
                json!({"all_of": [
                    {"file_contains": {"path": "found", "text": "release/scripts/tag.sh"}},
                    {"not": {"file_contains": {"path": "found", "text": "answers"}}},
                ]}),
            ),
        ];
        cases[4]["workspace"] = ".".into();
        let suite =
            json!({"variants": {"without": {}, "with": {"skills": "skill"}}, "cases": cases});
        let live = project.run(&suite);
        let expected =
            ["fail", "pass", "fail", "fail", "pass", "pass", "error", "error", "fail", "pass"];
        assert_eq!(live.column("status"), expected);
        assert_lacks(&json!(live.trials()[5].data("model.requested")).to_string(), "SHIPPED");
        project.write("skill/SKILL.md", SKILL.replace("Tag the commit", "Do something else"));
        assert_eq!(
            project.proofmark(&["regrade", "latest", "suite.yaml"]).column("status"),
            expected
        );
    }
}

#[test]
fn a_skill_that_the_model_was_never_told_of_passes_no_negative_case() {
    let mut case = case("a", json!({"shell": "true"}), json!({"not": {"skill_used": "release"}}));
    case["files"] = json!({"docs/release/SKILL.md": SKILL});
    project().run(json!({"cases": [case]})).only().is("error").because("never told the model");
}

#[test]
fn a_harnesss_skill_is_listed_and_not_pasted() {
    let mut case = case(
        "a",
        json!({"read": ".agents/skills/release/SKILL.md"}),
        json!({"skill_used": "release"}),
    );
    case["files"] = json!({".agents/skills/release/SKILL.md": SKILL});
    let harness = json!({"inherits": "permissive", "agents": [{"skills": ["release"]}]});
    let trial = project().run(json!({"harness": harness, "cases": [case]})).exits(0).only();
    let first = trial.data("model.requested")[0].to_string();
    assert_contains(&first, "cut a release");
    assert_lacks(&first, "SHIPPED");
}

#[test]
fn instructions_are_loaded_only_if_their_text_was_sent() {
    let project = Project::new();
    project
        .write("app/AGENTS.md", "\u{feff}# Rules\r\n\r\nBe careful.\r\n")
        .write("app/docs/RULES.md", "Something else.");
    std::os::unix::fs::symlink("../AGENTS.md", project.path("app/docs/LINK.md")).unwrap();
    let cases = ["AGENTS.md", "docs/LINK.md", "docs/RULES.md", "NOWHERE.md"].map(|path| {
        json!({"id": path, "prompt": "Go.", "workspace": "app", "script": [{"say": "Hi."}], "checks": [{"instructions_loaded": path}]})
    });
    assert_eq!(
        project.run_and_regrade(json!({"cases": cases}), &[]).column("status"),
        ["pass", "pass", "fail", "fail"]
    );
}

/// An agent that loads the skill for any prompt with "ship" in it, and a judge that wants its word.
fn model() -> Provider {
    Provider::start(|request| {
        let (body, wire) = (request.body.to_string(), request.wire());
        if body.contains("You grade") {
            let verdict = if body.contains("SHIPPED it") { "pass" } else { "fail" };
            let each = (1..=body.matches("criterion\\\":").count())
                .map(|name| json!({"name": name, "evidence": "Seen.", "verdict": verdict}));
            Response::text(wire, &[&json!({"criteria": Value::from_iter(each)}).to_string()])
        } else if body.contains("Tag the commit") {
            Response::text(wire, &["SHIPPED it"])
        } else if body.contains("cut a release") && request.prompt().contains("ship") {
            Response::call(
                "shell",
                json!({"command": "cat ~/.agents/skills/release/SKILL.md evals/files/in.txt; true"}),
            )
        } else {
            Response::text(wire, &["No."])
        }
    })
}

#[test]
fn a_skills_folder_runs_its_evals_with_it_and_without_and_its_trigger_set() {
    let (provider, project) = (model(), project());
    project
        .write("proofmark.yaml", provider.suite(json!([])))
        .write("skill/evals/files/in.txt", "The input.");
    let evals = json!({"skill_name": "release", "evals": [
        {"id": 0, "prompt": "ship 1", "expected_output": "It ships.", "files": ["evals/files/in.txt"], "notes": 1},
        {"id": "b", "prompt": "ship 2", "expectations": ["It ships.", "It says so."]},
        {"prompt": "ship 3", "assertions": [{"id": "a", "text": "It ships."}, {"name": "b", "description": "It says so."}]},
    ]});
    project.write("skill/evals/evals.json", format!("\u{feff}{evals:#}").replace('\n', "\r\n"));
    let queries = [
        ("ship it", true),
        ("publish it", true),
        ("release it", true),
        ("a ship's log", false),
        ("hello", false),
    ];
    project.write(
        "skill/evals/trigger-evals.json",
        json!(queries.map(|(query, should)| json!({"query": query, "should_trigger": should}))),
    );
    let outcome = project.proofmark(&["run", "skill"]).exits(1).says("trigger precision");
    assert_eq!(outcome.column("status")[..6], ["fail", "pass", "fail", "pass", "fail", "pass"]);
    assert_contains(&outcome.trials()[1].text("tool.finished", "output"), "The input.");
    let triggers = &outcome.summary["statistics"][1]["triggers"];
    assert_eq!([&triggers["precision"], &triggers["recall"]], [0.5, 1.0 / 3.0]);
    assert_eq!(outcome.summary["experiment"]["contrasts"][0]["pairs"], 3);
    assert_eq!(
        project.proofmark(&["regrade", "latest", "skill"]).column("status"),
        outcome.column("status")
    );

    project.write("skill/evals/evals.json", "{\"evals\": [\n{\"prompt\": \"x\"}]}");
    project
        .proofmark(&["validate", "skill"])
        .exits(2)
        .says("evals.json:2")
        .says("nothing could fail it");
}

#[test]
fn a_stale_copy_of_the_instructions_does_not_stand_for_them() {
    let old = String::from_iter((0..30).map(|number| format!("Keep to rule number {number}.\n")));
    let mut own = case("a", json!({"read": "OLD.md"}), json!({"instructions_loaded": "NEW.md"}));
    let new = format!("{old}Be careful.\n");
    own["files"] = json!({"OLD.md": old, "NEW.md": new, "COPY.md": new});
    project().run_and_regrade(json!({"cases": [own]}), &[]).only().is("fail").because("shares");
    own["checks"] = json!([{"not": {"instructions_loaded": "NEW.md"}}]);
    project().run(json!({"cases": [own]})).only().is("fail");

    // The edit may only have removed text, and the copy may be in another directory.
    own["checks"] = json!([{"instructions_loaded": "NEW.md"}]);
    own["files"] = json!({"OLD.md": new, "NEW.md": old});
    project().run(json!({"cases": [own]})).only().is("fail").because("shares");
    let mut nested =
        case("a", json!({"read": "docs/NEW.md"}), json!({"instructions_loaded": "NEW.md"}));
    nested["files"] = json!({"docs/NEW.md": old, "NEW.md": new});
    project().run(json!({"cases": [nested]})).only().is("fail").because("shares");
    let mut read = case("a", json!({"read": "NEW.md"}), json!({"instructions_loaded": "NEW.md"}));
    read["files"] = own["files"].clone();
    project().run(json!({"cases": [read]})).only().is("pass");
}

#[test]
fn shards_of_a_skill_that_changed_do_not_merge() {
    let project = project();
    let own = |id| case(id, json!({"skill": "release"}), json!({"skill_used": "release"}));
    let suite = json!({"variants": {"with": {"skills": "skill"}}, "cases": (["a", "b", "c", "d"].map(own))});
    let shard = |part| {
        let outcome = project.run_with(&suite, &["--shard", part]).exits(0);
        outcome.summary["run"].as_str().unwrap().to_owned()
    };
    let (first, same) = (shard("1/2"), shard("2/2"));
    project.write("skill/references/more.md", "More.");
    let changed = shard("2/2");
    project.proofmark(&["merge", &first, &same]).exits(0);
    project.proofmark(&["merge", &first, &changed]).exits(2).says("the skill skill");
}

#[test]
fn an_evals_files_never_hand_the_skill_to_the_variant_without_it() {
    let (provider, project) = (model(), project());
    project.write("proofmark.yaml", provider.suite(json!([])));
    let eval = json!({"prompt": "ship", "expected_output": "It ships.", "files": ["SKILL.md"]});
    project.write("skill/evals/evals.json", json!({"evals": [eval]}));
    let outcome = project.proofmark(&["run", "skill"]);
    assert_eq!(outcome.trials()[0].values("turn.started", "prompt"), ["ship"]);
    project.write("skill/evals/evals.json", json!({"cases": [eval]}));
    project.proofmark(&["validate", "skill"]).exits(2).says("under the key `evals`");
}

#[test]
fn a_case_with_a_skill_does_not_hide_a_changed_workspace_from_a_merge() {
    let project = project();
    let own = |id: &str, skills: &[&str]| json!({"id": id, "prompt": "Go.", "workspace": "app", "skills": skills, "script": [{"say": "Done."}], "checks": [{"file_exists": "f"}]});
    let suite = json!({"cases": [own("a", &["skill"]), own("b", &[])]});
    let shard = |part, content| {
        let outcome = project.write("app/f", content).run_with(&suite, &["--shard", part]);
        outcome.exits(0).summary["run"].as_str().unwrap().to_owned()
    };
    let shards = [shard("1/2", "old"), shard("2/2", "new")];
    project.proofmark(&["merge", &shards[0], &shards[1]]).exits(2).says("workspace app differs");
}
