//! The subagents that are at work. They may outlast the runtime's own turn, and ours waits for them.

use std::collections::BTreeSet;

use proofmark_evidence::Payload;
use proofmark_evidence::payload::{SubagentFinished, SubagentStarted};

use super::effects::Effects;

/// Their ids. Each change is also an event.
#[derive(Default)]
pub(super) struct Working(BTreeSet<String>);

impl Working {
    pub fn start(&mut self, id: &str, name: Option<&str>, out: &mut Effects) {
        if self.0.insert(id.to_owned()) {
            let name = name.unwrap_or("subagent").to_owned();
            out.event(Payload::SubagentStarted(SubagentStarted { id: id.into(), name }));
        }
    }

    pub fn finish(&mut self, id: &str, ok: bool, out: &mut Effects) {
        if self.0.remove(id) {
            out.event(Payload::SubagentFinished(SubagentFinished { id: id.into(), ok }));
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
