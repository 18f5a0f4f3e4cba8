//! What Proofmark does when a server speaks first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    Implementation, ProtocolVersion,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde::Deserialize;
use serde_json::json;

use crate::form::Form;
use crate::trial::Context;

/// Fills a server's forms from the case's answers, and notes that its tools have changed.
pub(super) struct Client {
    pub context: Arc<Context>,
    pub tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let identity = Implementation::new("proofmark", env!("CARGO_PKG_VERSION"));
        let capabilities = ClientCapabilities::deserialize(json!({"elicitation": {"form": {}}}))
            .expect("these are capabilities");
        ClientConfig::new(capabilities, identity)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        asked: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let mut result = ElicitResult::new(ElicitationAction::Decline);
        if matches!(request, ElicitRequestParams::FormElicitationParams { .. }) {
            let form = Form::new(asked.id.to_string(), &json!(request));
            result.content = self.context.fill(&form, None).await;
        }
        if result.content.is_some() {
            result.action = ElicitationAction::Accept;
        }
        Ok(result)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}
