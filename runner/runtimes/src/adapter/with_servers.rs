//! Keeps a harness's servers running for as long as any runtime's session needs them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use proofmark_evidence::payload::TurnOutcome;
use tokio::sync::mpsc;

use crate::mcp::Servers;
use crate::session::{Closing, Control, Failure, Operation, Session, TurnEnd};

/// How long a runtime that connects in the background is given, before it is prompted.
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

type Starting = BoxFuture<'static, Result<Box<dyn Session>, Failure>>;

/// A session whose servers and runtime start within [`Operation::Open`], where the trial's
/// deadline applies.
pub(super) struct WithServers {
    servers: Arc<Servers>,
    connects_in_background: bool,
    /// The lock only makes the future `Sync`.
    starting: Mutex<Option<Starting>>,
    agent: Option<Box<dyn Session>>,
}

impl WithServers {
    pub fn new(servers: Arc<Servers>, connects_in_background: bool, starting: Starting) -> Self {
        Self { servers, connects_in_background, starting: Mutex::new(Some(starting)), agent: None }
    }
}

#[async_trait]
impl Session for WithServers {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        if let Some(starting) = self.starting.get_mut().take() {
            self.agent = Some(starting.await?);
        }
        let agent = self.agent.as_mut().expect("only `close` follows a failed opening");
        let (opens, prompts) =
            (matches!(operation, Operation::Open), matches!(operation, Operation::Prompt(_)));
        let broken = || self.servers.tools.broken();
        let end = tokio::select! {
            biased;
            reason = broken() => return Err(reason.into()),
            end = agent.perform(operation, controls) => end,
        };
        self.servers
            .tools
            .end_turn(end.as_ref().is_ok_and(|end| end.outcome == TurnOutcome::Completed));
        // The call that broke may have been the turn's last step.
        if let Some(reason) = broken().now_or_never() {
            return Err(reason.into());
        }
        let end = end?;
        if let Some(reason) = self.servers.tools.take_missed_change() {
            return Err(Failure::Unsupported(reason));
        }
        let completed = end.outcome == TurnOutcome::Completed;
        if opens && completed && self.connects_in_background {
            let listed =
                self.servers.listings().into_iter().map(|(_, listed)| listed.cancelled_owned());
            let _ = tokio::time::timeout(CONNECT_LIMIT, join_all(listed)).await;
        }
        // Runtimes go on without a server that they could not reach, and call that success.
        match self.servers.listings().into_iter().find(|(_, listed)| !listed.is_cancelled()) {
            Some((server, _)) if prompts && completed => {
                Err(format!("the runtime never asked for the tools of the MCP server `{server}`")
                    .into())
            }
            _ => Ok(end),
        }
    }

    async fn settle(&mut self) {
        if let Some(agent) = &mut self.agent {
            agent.settle().await;
        }
    }

    async fn close(&mut self, closing: Closing) {
        if let Some(agent) = &mut self.agent {
            agent.close(closing).await;
        }
        self.servers.tools.note_missed_change();
        if closing != Closing::ToResume {
            self.servers.stop().await;
        }
    }

    fn conversation(&self) -> Option<String> {
        self.agent.as_ref()?.conversation()
    }

    fn is_usable(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_usable())
    }
}
