//! The threads of Codex's subagents, which go on after the turn that started them has completed.

use std::collections::BTreeMap;

use proofmark_evidence::Payload;
use proofmark_evidence::payload::{SubagentFinished, SubagentStarted};
use proofmark_spec::json_ext::{items, text};
use serde_json::Value;

use crate::protocol::effects::Effects;

/// By the id of each thread.
#[derive(Default)]
pub(super) struct Subagents(BTreeMap<String, Subagent>);

struct Subagent {
    name: String,
    is_working: bool,
    /// Its latest turn.
    turn: Option<String>,
}

impl Subagents {
    /// Counts the threads that an item has spawned as working, since their turns may start late.
    pub fn note_spawned(&mut self, item: &Value, out: &mut Effects) {
        let threads = match text(&item["type"]) {
            "subAgentActivity" if item["kind"] == "started" => {
                std::slice::from_ref(&item["agentThreadId"])
            }
            "collabAgentToolCall" if item["tool"] == "spawnAgent" => {
                items(&item["receiverThreadIds"])
            }
            _ => &[],
        };
        for thread in threads.iter().filter_map(Value::as_str) {
            if !self.0.contains_key(thread) {
                self.start(thread, item["agentPath"].as_str(), out);
            }
        }
    }

    pub fn turn_started(&mut self, thread: &str, turn: Option<&str>, out: &mut Effects) {
        self.start(thread, None, out).turn = turn.map(str::to_owned);
    }

    pub fn ended(&mut self, thread: &str, ok: bool, out: &mut Effects) {
        if let Some(subagent) = self.0.get_mut(thread).filter(|subagent| subagent.is_working) {
            subagent.is_working = false;
            out.event(Payload::SubagentFinished(SubagentFinished { id: thread.into(), ok }));
        }
    }

    /// Each thread that is at work, with its turn if that has started.
    pub fn working(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let working = self.0.iter().filter(|(_, subagent)| subagent.is_working);
        working.map(|(thread, subagent)| (thread.as_str(), subagent.turn.as_deref()))
    }

    fn start(&mut self, thread: &str, name: Option<&str>, out: &mut Effects) -> &mut Subagent {
        let subagent = self.0.entry(thread.to_owned()).or_insert_with(|| Subagent {
            name: name.unwrap_or("subagent").to_owned(),
            is_working: false,
            turn: None,
        });
        if !std::mem::replace(&mut subagent.is_working, true) {
            let started = SubagentStarted { id: thread.into(), name: subagent.name.clone() };
            out.event(Payload::SubagentStarted(started));
        }
        subagent
    }
}
