//! The child sessions of an ACP agent's subagents.

use std::collections::HashSet;

use proofmark_evidence::payload::ToolCalled;
use proofmark_evidence::{Payload, ToolKind};
use proofmark_spec::json_ext::text;
use serde_json::{Value, json};

use crate::catalog::SubagentNotices;
use crate::protocol::effects::Effects;
use crate::protocol::subagents::Working;

#[derive(Default)]
pub(super) struct Children {
    /// The id of each child session.
    announced: HashSet<String>,
    pub working: Working,
    woke_parent: bool,
}

impl Children {
    /// Takes in a `subagent_update`. An agent need not report a child's state, so a new child counts
    /// as working only where the agent is known to say when it is idle.
    pub fn update(&mut self, update: &Value, reports_idle: bool, out: &mut Effects) {
        let (id, title) = (text(&update["sessionId"]), update["title"].as_str());
        if self.announced.insert(id.to_owned()) {
            // The announcement may be all that is said of the call that made the child.
            out.event(Payload::ToolCalled(ToolCalled {
                id: id.into(),
                name: title.unwrap_or("subagent").into(),
                kind: ToolKind::Subagent,
                arguments: json!({}),
            }));
            out.tool_finished(id, true, None, String::new());
            if reports_idle {
                self.working.start(id, title, out);
            }
        }
        match (update["state"]["state"].as_str(), text(&update["state"]["stopReason"])) {
            (None, _) => {}
            (Some("running" | "requires_action"), _) => self.working.start(id, title, out),
            (Some("idle"), "" | "end_turn") => self.working.finish(id, true, out),
            (Some(_), _) => self.working.finish(id, false, out),
        }
    }

    /// Takes in an update of the agent's own making, about its own session. `is_resting` says that
    /// it has answered the prompt.
    pub fn notice(
        &mut self,
        notices: &SubagentNotices,
        update: &Value,
        is_resting: bool,
        out: &mut Effects,
    ) {
        let (kind, id) = (text(&update["sessionUpdate"]), text(&update[&notices.id]));
        if kind == notices.started {
            self.working.start(id, None, out);
        } else if kind == notices.finished {
            self.working.finish(id, update["status"] == "completed", out);
            self.woke_parent |= is_resting && update[&notices.wakes] == true;
        } else if kind == notices.turn_ended {
            self.woke_parent = false;
        } else {
            out.unknown = true;
        }
    }

    /// Whether a subagent, or the turn that its report has started, is still at work.
    pub fn are_busy(&self) -> bool {
        self.woke_parent || !self.working.is_empty()
    }

    /// A call's id is unique only within its session, so a child's id goes before it.
    pub fn call_id(&self, session: &Value, call: &Value) -> String {
        let (session, id) = (text(session), text(&call["toolCallId"]));
        if self.announced.contains(session) { format!("{session}/{id}") } else { id.to_owned() }
    }
}
