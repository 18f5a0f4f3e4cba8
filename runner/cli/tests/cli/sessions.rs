//! Cases of several turns.

use serde_json::json;

use crate::support::{Project, agent, assert_contains, repository};

#[test]
fn builtin_has_every_session_capability() {
    let run = Project::new().proofmark(&["run", &repository("specs/sessions.yaml")]).exits(0);
    assert_eq!(run.summary["totals"]["pass"], 10);
    // The request that we aborted stays in the evidence, and spoils nothing.
    let interrupted = run.case("interrupt").is("pass");
    assert_eq!(
        interrupted.values("turn.finished", "outcome"),
        ["completed", "interrupted", "completed"]
    );
    assert_eq!(
        interrupted.values("model.responded", "outcome"),
        ["complete", "abandoned", "complete"]
    );
}

#[test]
fn a_failed_check_of_an_early_turn_fails_the_trial() {
    let run = Project::new().run(
        "
        cases:
          - id: a
            turns:
              - {prompt: One., script: [say: Later.], checks: [file_exists: made]}
              - {prompt: Two., script: [shell: touch made, say: Done.], checks: [file_exists: made]}
        ",
    );
    let trial = run.exits(1).only().is("fail").because("turn 1");
    assert_eq!(trial.values("check.finished", "status"), ["fail", "pass"]);
}

#[test]
fn questions_are_answered_in_order_and_then_declined() {
    let run = Project::new().run(
        "
        cases:
          - id: answered
            prompt: Go.
            answers: [Teal]
            script: [ask: {question: Colour}, ask: {question: Size}, say: Done.]
            checks: [request_contains: Teal, request_contains: declined]
          - id: unanswered
            prompt: Go.
            script: [ask: {question: Colour}, say: Done.]
        ",
    );
    let run = run.exits(0);
    let answers = |case: &str| run.case(case).is("pass").values("question.answered", "answer");
    assert_eq!(answers("answered"), [json!("Teal"), json!(null)]);
    assert_eq!(answers("unanswered"), [json!(null)]);
}

#[test]
fn a_missing_capability_is_unsupported_by_name() {
    let second_turns = [
        ("steer", json!({"prompt": "Go.", "steer": "Left."})),
        ("compact", json!({"compact": true})),
        ("resume", json!({"prompt": "Go.", "resume": true})),
        ("fork", json!({"prompt": "Go.", "fork": true})),
        ("history", json!({"history": true})),
        ("images", json!({"prompt": "Go.", "images": [repository("fixtures/images/red.png")]})),
    ];
    let cases =
        second_turns.iter().map(|(id, turn)| json!({"id": id, "turns": [{"prompt": "Go."}, turn]}));
    let run = Project::new()
        .run(json!({"runtimes": [agent("behaves")], "cases": cases.collect::<Vec<_>>()}));
    let run = run.exits(3);
    for (operation, _) in second_turns {
        run.case(operation).is("unsupported").because(operation);
    }
}

#[test]
fn replayed_history_is_not_counted_twice() {
    let run = Project::new().run(json!({
        "runtimes": [agent("replays-history")],
        "cases": [
            {"id": "resume", "turns": [{"prompt": "One."}, {"prompt": "Two.", "resume": true}]},
            {"id": "history", "turns": [{"prompt": "One."}, {"history": true}]},
        ],
    }));
    let run = run.exits(0);
    let resumed = run.case("resume").is("pass");
    assert_eq!(resumed.data("runtime.started").len(), 2);
    assert_eq!(resumed.values("turn.finished", "output"), ["First.", "Second."]);
    assert_eq!((resumed.data("tool.called").len(), resumed.tokens()), (1, (Some(200), Some(40))));
    let read = run.case("history").is("pass");
    assert_contains(read.output(), "First.");
    assert_eq!((read.data("tool.called").len(), read.tokens()), (1, (Some(100), Some(20))));
}

#[test]
fn an_acp_agents_question_is_never_left_waiting() {
    let run = Project::new().run(json!({
        "runtimes": [agent("waits-for-answer")],
        "cases": [{"id": "answered", "prompt": "Go.", "answers": ["Teal"]}, {"id": "unanswered", "prompt": "Go."}],
    }));
    let run = run.exits(0);
    assert_eq!(run.case("answered").is("pass").output(), "Teal it is.");
    assert_eq!(run.case("unanswered").is("pass").output(), "No answer.");
}
