//! Each protocol, against the frames in `fixtures/frames`: recorded from the real runtime, or, for
//! an unverified one, written from its documents.

use std::sync::Arc;

use proofmark_evidence::payload::TurnOutcome;
use proofmark_evidence::{Payload, ToolKind};
use serde_json::{Value, json};

use super::choose::new;
use super::effects::{Effect, Effects};
use super::frame::parse_frames;
use super::interface::Opening;
use crate::catalog::{Catalog, Descriptor};
use crate::session::{Control, Operation, Prompt, Start, TurnEnd};

struct Played {
    events: Vec<Payload>,
    sent: Vec<Value>,
    end: TurnEnd,
}

fn play(descriptor: Arc<Descriptor>, scenario: &str) -> Played {
    let path = format!(
        "{}/../../fixtures/frames/{}/{scenario}.jsonl",
        env!("CARGO_MANIFEST_DIR"),
        descriptor.name
    );
    let lines = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let frames: Vec<Value> =
        lines.lines().flat_map(|line| parse_frames(line.as_bytes()).unwrap()).collect();
    // Beyond the handshake, the session and the prompt, each response is to a descriptor's own request.
    let responses =
        frames.iter().filter(|frame| frame["id"].is_u64() && frame["method"].is_null()).count();
    let after_open = vec![json!({"method": "setup"}); responses.saturating_sub(3)];
    let mut protocol = new(descriptor, Start::Fresh, Opening { after_open, ..Opening::default() });

    let mut operations =
        vec![Operation::Prompt(Prompt { text: "Run the command.".into(), images: Vec::new() })];
    let (mut events, mut sent, mut ends, mut frames) =
        (Vec::new(), Vec::new(), Vec::new(), frames.iter());
    let mut effects = Effects::default();
    protocol.begin(Operation::Open, &mut effects);
    loop {
        for effect in std::mem::take(&mut effects).list {
            match effect {
                Effect::Event(payload) => events.push(payload),
                Effect::Send(frame) => sent.push(frame),
                Effect::End(end) => {
                    ends.push(end.unwrap());
                    operations
                        .pop()
                        .into_iter()
                        .for_each(|operation| protocol.begin(operation, &mut effects));
                }
                _ => {}
            }
        }
        match frames.next() {
            Some(frame) => protocol.read(frame, &mut effects),
            None if effects.list.is_empty() => break,
            None => {}
        }
    }
    assert_eq!(ends.len(), 2, "{path}");
    Played { events, sent, end: ends.remove(1) }
}

#[test]
fn every_runtimes_shell_turn_gives_the_same_events() {
    for descriptor in
        Catalog::all().filter(|descriptor| !descriptor.is_in_process() && !descriptor.generic)
    {
        let name = &descriptor.name;
        let Played { events, sent, end } = play(descriptor.clone(), "shell");
        let (mut calls, mut ends, mut streamed, mut whole) =
            (Vec::new(), Vec::new(), String::new(), None);
        for event in events {
            match event {
                Payload::ToolCalled(call) => calls.push((call.id, call.kind)),
                Payload::ToolFinished(finished) => ends.push((finished.id, finished.ok)),
                Payload::MessageDelta(delta) => streamed.push_str(&delta.text),
                Payload::MessageCompleted(message) => whole = Some(message.text),
                _ => {}
            }
        }
        let [(id, ToolKind::Shell)] = &calls[..] else { panic!("{name} called {calls:?}") };
        assert_eq!(ends, [(id.clone(), true)], "{name}");
        assert_eq!(whole.unwrap_or(streamed).trim(), "Done.", "{name}");
        assert_eq!(end.outcome, TurnOutcome::Completed, "{name}");
        assert!(descriptor.unverified || end.usage.output_tokens > Some(0), "{name}");
        assert!(sent.iter().any(|frame| frame.to_string().contains("Run the command.")), "{name}");
    }
}

#[test]
fn an_action_that_antigravity_denied_is_a_warning() {
    let events = play(Catalog::get("antigravity").unwrap(), "denied").events;
    assert!(events.iter().any(
        |event| matches!(event, Payload::Warning(warning) if warning.code == "action_denied")
    ));
}

#[test]
fn a_model_that_codex_was_rerouted_to_is_reported() {
    let mut codex = new(Catalog::get("codex").unwrap(), Start::Fresh, Opening::default());
    let (params, mut effects) =
        (json!({"fromModel": "large", "toModel": "small"}), Effects::default());
    codex.read(&json!({"method": "model/rerouted", "params": params}), &mut effects);
    let [Effect::Event(Payload::Warning(warning)), Effect::Rerouted(model)] = &effects.list[..]
    else {
        panic!("expected a warning and the model");
    };
    assert_eq!((&*warning.code, &**model), ("model_rerouted", "small"));
}

#[test]
fn a_turn_that_waits_for_a_subagent_can_be_interrupted() {
    let state =
        |state| json!({"type": "system", "subtype": "session_state_changed", "state": state});
    let result = json!({"type": "result", "subtype": "success", "is_error": false});
    let child =
        json!({"method": "turn/started", "params": {"threadId": "child", "turn": {"id": "t"}}});
    let own_end = json!({"method": "turn/completed", "params": {"turn": {"status": "completed"}}});
    for (runtime, before, after) in [
        ("claude-code", [state("running"), result], state("idle")),
        ("codex", [child, own_end], json!({})),
    ] {
        let mut protocol = new(Catalog::get(runtime).unwrap(), Start::Fresh, Opening::default());
        let ends = |effects: &Effects| -> Vec<TurnOutcome> {
            let outcome = |effect: &Effect| match effect {
                Effect::End(end) => Some(end.as_ref().unwrap().outcome),
                _ => None,
            };
            effects.list.iter().filter_map(outcome).collect()
        };
        let mut effects = Effects::default();
        before.iter().for_each(|frame| protocol.read(frame, &mut effects));
        assert_eq!(ends(&effects), [], "{runtime}");
        protocol.control(Control::Interrupt, &mut effects);
        protocol.read(&after, &mut effects);
        assert_eq!(ends(&effects), [TurnOutcome::Interrupted], "{runtime}");
    }
}
