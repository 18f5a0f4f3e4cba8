//! The threads of Codex's subagents.

use std::collections::HashMap;

use proofmark_spec::json_ext::{items, text};
use serde_json::Value;

use crate::protocol::effects::Effects;
use crate::protocol::subagents::Working;

#[derive(Default)]
pub(super) struct Subagents {
    /// Each thread that has been seen, with its latest turn.
    turns: HashMap<String, Option<String>>,
    working: Working,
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
            if !self.turns.contains_key(thread) {
                self.turns.insert(thread.to_owned(), None);
                self.working.start(thread, item["agentPath"].as_str(), out);
            }
        }
    }

    pub fn turn_started(&mut self, thread: &str, turn: Option<&str>, out: &mut Effects) {
        self.turns.insert(thread.to_owned(), turn.map(str::to_owned));
        self.working.start(thread, None, out);
    }

    pub fn ended(&mut self, thread: &str, ok: bool, out: &mut Effects) {
        self.working.finish(thread, ok, out);
    }

    /// Each thread that is at work, with its turn if that has started.
    pub fn working(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.working.ids().map(|thread| (thread, self.turns.get(thread).and_then(Option::as_deref)))
    }
}
