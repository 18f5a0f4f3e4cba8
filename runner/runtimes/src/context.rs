//! Everything that a runtime is given for one trial.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_evidence::Payload;
use proofmark_gateway::{Gateway, Message, Route};
use proofmark_sandbox::Sandbox;
use serde_json::{Map, Value};

use crate::{Binding, Permissions, Recorder};

pub struct Context {
    pub binding: Arc<Binding>,
    pub sandbox: Sandbox,
    pub recorder: Recorder,
    pub permissions: Permissions,
    pub gateway: Arc<Gateway>,
    pub route: Route,
    /// The harness's own, with the instruction files and skills that the runtime would not load.
    pub system_prompt: Option<String>,
    /// Every model name that the case will use.
    pub models: Vec<String>,
    pub mcp: crate::mcp::Servers,
    pub vars: Map<String, Value>,
    /// Whether the agent is given a way to ask questions, where that is up to us.
    pub takes_questions: bool,
    /// Conversations that `builtin` has closed, by id.
    pub conversations: Mutex<HashMap<String, Vec<Message>>>,
}

impl Context {
    /// Records an event of the runtime's, and holds a finished call against the policy.
    pub async fn record(&self, payload: Payload, raw: Option<&[u8]>) {
        let end = match &payload {
            Payload::ToolFinished(end) => Some(end.clone()),
            _ => None,
        };
        if let Some((call, end)) = self.recorder.record(payload, raw).await.zip(end) {
            self.permissions.audit(&call, &end).await;
        }
    }
}
