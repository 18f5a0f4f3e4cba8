//! Where one agent of a trial runs, and what watches it.

use std::sync::Arc;

use proofmark_evidence::Payload;
use proofmark_gateway::Route;
use proofmark_sandbox::Sandbox;

use super::permissions::Permissions;
use super::recorder::Recorder;
use crate::resolve::Binding;

/// The parts of a trial that both the engine and the adapter use while an agent runs.
pub struct Context {
    pub binding: Arc<Binding>,
    pub sandbox: Sandbox,
    pub recorder: Recorder,
    pub permissions: Permissions,
    /// The agent's way through the gateway to its model.
    pub route: Route,
}

impl Context {
    /// Records an event of the runtime's, and holds a finished call against the policy.
    pub(crate) async fn record(&self, payload: Payload, raw: Option<&[u8]>) {
        let end = match &payload {
            Payload::ToolFinished(end) => Some(end.clone()),
            _ => None,
        };
        if let Some((call, end)) = self.recorder.record(payload, raw).await.zip(end) {
            self.permissions.audit(&call, &end).await;
        }
    }
}
